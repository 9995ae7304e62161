"""The variables under which a job of several ranks runs quickly on a machine with few cores."""

SMALL_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    # Each launch would probe libfabric for a second, and then use shared memory all the same.
    "OMPI_MCA_btl": "^ofi",
    # The ranks share cores, so a thread that spins while it waits holds up the others.
    "OMP_WAIT_POLICY": "passive",
}
