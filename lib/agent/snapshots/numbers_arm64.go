package snapshots

const sysFstatat, sysSyncfs = 79, 267
