MAX_SIDE: int
MAX_VALUES: int

class Operation: ...
