"""Repeats some calls for each batch, for which a loop in Python would take as long as they do."""


cdef class Checks:
    """Calls without an effect, and what each must return. Calling it says whether they all do.

    It stops at the first that fails, so a call may rely on the earlier ones.
    """

    cdef list checks

    def __cinit__(self):
        self.checks = []

    def same(self, expected, function, *arguments):
        self.checks.append((expected, function, arguments, False))

    def equal(self, expected, function, *arguments):
        self.checks.append((expected, function, arguments, True))

    def __call__(self):
        cdef tuple check
        try:
            for check in self.checks:
                found = check[1](*<tuple>check[2])
                if found is not check[0] and not (check[3] is True and check[0] == found):
                    return False
        except Exception:  # Such as for an attribute that has been deleted.
            return False
        return True
