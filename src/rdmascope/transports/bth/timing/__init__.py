"""Where each flow's time went: the speed of each port, and the reason for each gap between data packets."""
