package shell

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"sandkeeper/agent/sys"
)

func TestTheBundleJoinsTheSystemsAuthoritiesWithOursAndTheUsers(t *testing.T) {
	real := systemAuthorities
	defer func() { systemAuthorities = real }()
	for path, want := range map[string]string{
		"/etc/ssl/certs/ca-certificates.crt":                "system",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem": "system",
		"/etc/ssl/cert.pem":                                 "system",
		"/elsewhere":                                        "roots",
	} {
		useScratchPlaces(t)
		image := t.TempDir()
		systemAuthorities = nil
		for _, each := range real {
			systemAuthorities = append(systemAuthorities, image+each)
		}
		_, _ = sys.Put(image+path, "system"), sys.Put(image+"/own.pem", "own")
		if err := InstallTrust(Trust{Authority: "proxy", Roots: "roots"}); err != nil {
			t.Fatal(err)
		}
		refreshBundle([]string{image + "/own.pem", image + "/own.pem", image + "/absent", image, ""})
		if got := strings.Fields(sys.Text(trustFolder()+"/bundle.pem", 1024)); !slices.Equal(got, []string{want, "proxy", "own"}) {
			t.Errorf("with %s, the bundle has %q", path, got)
		}
	}
}

func TestEveryUserCanReadTheAuthoritiesWhateverTheUmask(t *testing.T) {
	useScratchPlaces(t)
	defer syscall.Umask(syscall.Umask(0o077))
	if err := InstallTrust(Trust{Authority: "proxy"}); err != nil {
		t.Fatal(err)
	}
	refreshBundle(nil)
	for name, want := range map[string]uint32{".": 0o755, "ca.pem": 0o644, "bundle.pem": 0o644, "apt.conf": 0o644} {
		if stat, _ := sys.Stat(trustFolder() + "/" + name); stat.Mode&0o777 != want {
			t.Errorf("%s has the mode %o", name, stat.Mode&0o777)
		}
	}
}
