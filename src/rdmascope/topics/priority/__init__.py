"""The PCP, DSCP and SL that packets carry."""
