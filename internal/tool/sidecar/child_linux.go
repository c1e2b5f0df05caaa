package sidecar

import "syscall"

// endWithParent keeps a child from running on, unlisted, after a kill -9 of this process.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGTERM }
