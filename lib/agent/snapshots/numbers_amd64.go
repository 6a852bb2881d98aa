package snapshots

const sysFstatat, sysSyncfs = 262, 306
