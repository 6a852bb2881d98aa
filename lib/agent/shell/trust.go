package shell

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

const maxAuthoritiesBytes = 8 << 20

// The first that is there counts.
var systemAuthorities = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
}

// It is in our tmpfs, which any user of the sandbox can read, and which no snapshot holds.
func trustFolder() string { return places.Run + "/trust" }

func hasTrust() bool { return sys.Exists(trustFolder() + "/ca.pem") }

// Trust has certificates in PEM.
type Trust struct {
	Authority string `json:"authority"`
	// Roots are for an image that has none.
	Roots string `json:"roots"`
}

// apt, for one, reads these as another user, and the container may have been given any umask.
func putForAll(path, text string) error {
	err := sys.Put(path, text)
	sys.Briefly(func() { _, _ = syscall.Chmod(trustFolder(), 0o755), syscall.Chmod(path, 0o644) })
	return err
}

// InstallTrust makes every later command and job trust the authority, as well as all that it would have.
func InstallTrust(trust Trust) error {
	folder := trustFolder()
	return errors.Join(
		putForAll(folder+"/roots.pem", trust.Roots),
		putForAll(folder+"/apt.conf", `Acquire::https::CaInfo "`+folder+`/bundle.pem";`+"\n"),
		putForAll(folder+"/ca.pem", trust.Authority+"\n"),
	)
}

var bundle struct {
	sync.Mutex
	version string
}

// refreshBundle makes the bundle again if any part of it has changed. `named` has those that the shell's variables name.
func refreshBundle(named []string) {
	bundle.Lock()
	defer bundle.Unlock()
	roots := append(slices.Clone(systemAuthorities), trustFolder()+"/roots.pem")
	first := slices.IndexFunc(roots, func(path string) bool { stat, _ := sys.Stat(path); return stat.Size > 0 })
	var parts []string
	var version strings.Builder
	for _, path := range append([]string{roots[max(first, 0)], trustFolder() + "/ca.pem"}, named...) {
		if stat, ok := sys.Stat(path); ok && stat.Mode&syscall.S_IFMT == syscall.S_IFREG && !slices.Contains(parts, path) {
			parts = append(parts, path)
			fmt.Fprintln(&version, path, stat.Ino, stat.Size, stat.Mtim)
		}
	}
	path := trustFolder() + "/bundle.pem"
	if version.String() == bundle.version && sys.Exists(path) {
		return
	}
	for index, part := range parts {
		parts[index] = sys.Text(part, maxAuthoritiesBytes) + "\n"
	}
	if putForAll(path, strings.Join(parts, "")) == nil {
		bundle.version = version.String()
	}
}
