package snapshots

const sysFstatat = 79
