"""All that the trackers learnt from one capture. Rules read this and nothing else."""

from dataclasses import dataclass

from rdmascope.track.bursts import BurstTracker
from rdmascope.track.management.tracker import ManagementTracker
from rdmascope.track.omni_path import OmniPathTracker
from rdmascope.track.pauses import PauseTracker
from rdmascope.track.settings import Settings
from rdmascope.track.upper.tracker import UpperTracker


@dataclass(frozen=True)
class Facts:
    settings: Settings
    management: ManagementTracker
    omni_path: OmniPathTracker
    upper: UpperTracker
    pauses: PauseTracker
    bursts: BurstTracker
