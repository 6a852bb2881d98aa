package project

import "syscall"

const fstatat = syscall.SYS_FSTATAT
