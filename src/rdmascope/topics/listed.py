"""Every topic, with causes before their consequences."""

from rdmascope.topics.calls.rules import TOPIC as CALLS
from rdmascope.topics.capture.rules import TOPIC as CAPTURE
from rdmascope.topics.congestion.rules import TOPIC as CONGESTION
from rdmascope.topics.evidence.rules import TOPIC as EVIDENCE
from rdmascope.topics.iwarp.rules import TOPIC as IWARP
from rdmascope.topics.job.rules import TOPIC as JOB
from rdmascope.topics.management.rules import TOPIC as MANAGEMENT
from rdmascope.topics.omni_path.rules import TOPIC as OMNI_PATH
from rdmascope.topics.priority.rules import TOPIC as PRIORITY
from rdmascope.topics.recovery.rules import TOPIC as RECOVERY
from rdmascope.topics.sampling.rules import TOPIC as SAMPLING
from rdmascope.topics.setup.rules import TOPIC as SETUP
from rdmascope.topics.stalls.rules import TOPIC as STALLS
from rdmascope.topics.violations.rules import TOPIC as VIOLATIONS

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
