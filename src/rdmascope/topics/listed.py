"""Every topic, with causes before their consequences."""

from rdmascope.topics.calls import TOPIC as CALLS
from rdmascope.topics.capture import TOPIC as CAPTURE
from rdmascope.topics.congestion import TOPIC as CONGESTION
from rdmascope.topics.evidence import TOPIC as EVIDENCE
from rdmascope.topics.iwarp import TOPIC as IWARP
from rdmascope.topics.job import TOPIC as JOB
from rdmascope.topics.management import TOPIC as MANAGEMENT
from rdmascope.topics.omni_path import TOPIC as OMNI_PATH
from rdmascope.topics.priority import TOPIC as PRIORITY
from rdmascope.topics.recovery import TOPIC as RECOVERY
from rdmascope.topics.sampling import TOPIC as SAMPLING
from rdmascope.topics.setup import TOPIC as SETUP
from rdmascope.topics.stalls import TOPIC as STALLS
from rdmascope.topics.violations import TOPIC as VIOLATIONS

TOPICS = (
    CAPTURE,
    EVIDENCE,
    SAMPLING,
    SETUP,
    IWARP,
    VIOLATIONS,
    STALLS,
    JOB,
    RECOVERY,
    PRIORITY,
    CONGESTION,
    MANAGEMENT,
    OMNI_PATH,
    CALLS,
)
