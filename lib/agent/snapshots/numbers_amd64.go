package snapshots

const sysFstatat = 262
