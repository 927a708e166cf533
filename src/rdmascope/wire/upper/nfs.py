"""The names of NFS's procedures, operations and statuses (RFC 1813, RFC 8881, RFC 7862, RFC 8276)."""

PROGRAM = 100003
PROGRAMS = {PROGRAM: "nfs", 100005: "mount", 100021: "nlm", 100227: "nfs_acl", 0x40000000: "nfs_callback"}


def _numbered(first: int, words: str) -> dict[int, str]:
    return {number: word for number, word in enumerate(words.split(), first) if word != "-"}


V3_PROCEDURES = _numbered(0, """
    null getattr setattr lookup access readlink read write create mkdir symlink mknod remove rmdir rename link readdir
    readdirplus fsstat fsinfo pathconf commit
""")  # fmt: skip
V4_OPERATIONS = _numbered(3, """
    access close commit create delegpurge delegreturn getattr getfh link lock lockt locku lookup lookupp nverify open
    openattr open_confirm open_downgrade putfh putpubfh putrootfh read readdir readlink remove rename renew restorefh
    savefh secinfo setattr setclientid setclientid_confirm verify write release_lockowner backchannel_ctl
    bind_conn_to_session exchange_id create_session destroy_session free_stateid get_dir_delegation getdeviceinfo
    getdevicelist layoutcommit layoutget layoutreturn secinfo_no_name sequence set_ssv test_stateid want_delegation
    destroy_clientid reclaim_complete allocate copy copy_notify deallocate io_advise layouterror layoutstats
    offload_cancel offload_status read_plus seek write_same clone getxattr setxattr listxattrs removexattr
""")  # fmt: skip

_ERRORS = (
    _numbered(1, "PERM NOENT - - IO NXIO - - - - - - ACCESS - - - EXIST XDEV NODEV NOTDIR ISDIR INVAL")
    | _numbered(27, "FBIG NOSPC - ROFS MLINK")
    | _numbered(63, "NAMETOOLONG - - NOTEMPTY - - DQUOT STALE REMOTE")
    | _numbered(10001, """
        BADHANDLE NOT_SYNC BAD_COOKIE NOTSUPP TOOSMALL SERVERFAULT BADTYPE DELAY SAME DENIED EXPIRED LOCKED GRACE
        FHEXPIRED SHARE_DENIED WRONGSEC CLID_INUSE RESOURCE MOVED NOFILEHANDLE MINOR_VERS_MISMATCH STALE_CLIENTID
        STALE_STATEID OLD_STATEID BAD_STATEID BAD_SEQID NOT_SAME LOCK_RANGE SYMLINK RESTOREFH LEASE_MOVED ATTRNOTSUPP
        NO_GRACE RECLAIM_BAD RECLAIM_CONFLICT BADXDR LOCKS_HELD OPENMODE BADOWNER BADCHAR BADNAME BAD_RANGE LOCK_NOTSUPP
        OP_ILLEGAL DEADLOCK FILE_OPEN ADMIN_REVOKED CB_PATH_DOWN BADIOMODE BADLAYOUT BAD_SESSION_DIGEST BADSESSION
        BADSLOT COMPLETE_ALREADY CONN_NOT_BOUND_TO_SESSION DELEG_ALREADY_WANTED BACK_CHAN_BUSY LAYOUTTRYLATER
        LAYOUTUNAVAILABLE NOMATCHING_LAYOUT RECALLCONFLICT UNKNOWN_LAYOUTTYPE SEQ_MISORDERED SEQUENCE_POS REQ_TOO_BIG
        REP_TOO_BIG REP_TOO_BIG_TO_CACHE RETRY_UNCACHED_REP UNSAFE_COMPOUND TOO_MANY_OPS OP_NOT_IN_SESSION
        HASH_ALG_UNSUPP - CLIENTID_BUSY PNFS_IO_HOLE SEQ_FALSE_RETRY BAD_HIGH_SLOT DEADSESSION
    """)
    | _numbered(10095, "NOXATTR XATTR2BIG")
)  # fmt: skip
_V3_SPELLINGS = {13: "ACCES", 10008: "JUKEBOX"}


def status_words(status: int, version: int) -> str:
    name = _V3_SPELLINGS.get(status) if version == 3 else None
    return f"NFS{version}ERR_{name or _ERRORS.get(status, status)}" if status else "success"


def operation_word(program: int, version: int, procedure: int, operation: int) -> str:
    """`operation` is the main one of a version 4 compound, or zero."""
    if program == PROGRAM and version == 4 and procedure == 1:
        return V4_OPERATIONS.get(operation, "compound")
    if program == PROGRAM and (version == 3 or not procedure) and procedure in V3_PROCEDURES:
        return V3_PROCEDURES[procedure]
    name = PROGRAMS.get(program, f"program_{program}")
    return f"{name}_{procedure or 'null'}"
