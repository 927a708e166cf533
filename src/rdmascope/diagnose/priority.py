from rdmascope.diagnose.finding import Rule

RULES: tuple[Rule, ...] = ()
