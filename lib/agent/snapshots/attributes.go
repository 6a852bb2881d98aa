package snapshots

import (
	"slices"
	"strings"
	"syscall"
)

// The kernel's limit on an attribute, and on the list of their names.
const mostAttributeBytes = 64 << 10

// A security label belongs to its place, and a file capability must not reach the host.
func isPortable(name string) bool {
	return strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.posix_acl_")
}

func attributeNames(path string) []string {
	size, err := syscall.Listxattr(path, nil)
	if err != nil || size == 0 {
		return nil
	}
	list := make([]byte, size)
	if size, err = syscall.Listxattr(path, list); err != nil {
		return nil
	}
	names := slices.DeleteFunc(strings.Split(string(list[:size]), "\x00"), func(name string) bool { return !isPortable(name) })
	slices.Sort(names)
	return names
}

// readAttributes gives each as its name, a NUL, the length of its value (4) and the value.
func readAttributes(path string) string {
	var all []byte
	for _, name := range attributeNames(path) {
		value := make([]byte, mostAttributeBytes)
		if size, err := syscall.Getxattr(path, name, value); err == nil {
			all = append(order.AppendUint32(append(all, name+"\x00"...), uint32(size)), value[:size]...)
		}
	}
	return string(all)
}

// writeAttributes goes as far as the filesystem lets it.
func writeAttributes(path, all string) {
	for all != "" {
		name, rest, _ := strings.Cut(all, "\x00")
		if len(rest) < 4 || int(order.Uint32([]byte(rest[:4]))) > len(rest)-4 {
			return
		}
		end := 4 + order.Uint32([]byte(rest[:4]))
		if all = rest[end:]; isPortable(name) {
			_ = syscall.Setxattr(path, name, []byte(rest[4:end]), 0)
		}
	}
}

func clearAttributes(path string) {
	for _, name := range attributeNames(path) {
		_ = syscall.Removexattr(path, name)
	}
}
