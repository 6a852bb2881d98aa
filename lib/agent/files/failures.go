package files

import (
	"context"
	"errors"
	"io"
	"syscall"

	"sandkeeper/agent/wire"
)

// The host has its advice for each code, in lib/link/files/failures.ts. Numbers would differ from its system's.
var codes = map[syscall.Errno]string{
	syscall.ENOENT:       "ENOENT",
	syscall.EISDIR:       "EISDIR",
	syscall.ENOTDIR:      "ENOTDIR",
	syscall.ENOTEMPTY:    "ENOTEMPTY",
	syscall.EEXIST:       "EEXIST",
	syscall.ELOOP:        "ELOOP",
	syscall.ENAMETOOLONG: "ENAMETOOLONG",
	syscall.EACCES:       "EACCES",
	syscall.EPERM:        "EACCES",
	syscall.EROFS:        "EROFS",
	syscall.ENOSPC:       "ENOSPC",
	syscall.EDQUOT:       "ENOSPC",
	syscall.EFBIG:        "EFBIG",
	syscall.ETXTBSY:      "ETXTBSY",
	syscall.EBUSY:        "EBUSY",
}

func refusal(code, path string) error { return &wire.Failure{Code: code, Message: path} }

// failureOf gives every error a code, so that no EAGAIN is taken for a call that has not begun.
func failureOf(err error) error {
	var failure *wire.Failure
	var errno syscall.Errno
	switch {
	case err == nil || errors.As(err, &failure):
		return err
	case errors.Is(err, wire.ErrDropped) || errors.Is(err, context.Canceled) || errors.Is(err, io.ErrUnexpectedEOF):
		return refusal("cut-short", err.Error())
	case errors.As(err, &errno) && codes[errno] != "":
		return refusal(codes[errno], err.Error())
	}
	return refusal("failed", err.Error())
}
