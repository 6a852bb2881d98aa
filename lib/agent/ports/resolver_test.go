package ports

import (
	"strings"
	"testing"
)

func TestAMountedResolvConfIsNotTheContainersToWrite(t *testing.T) {
	id := strings.Repeat("0f", 32)
	for mount, want := range map[string]bool{
		"/home/me /workspace": true,
		"/var/lib/docker/containers/" + id + "/resolv.conf /etc/resolv.conf":   true,
		"/overlay-containers/" + id + "/userdata/resolv.conf /etc/resolv.conf": true,
		"/etc/resolv.conf /etc/resolv.conf":                                    false,
		"/srv/etc /etc":                                                        false,
	} {
		mountinfo := "1 0 0:1 / / rw - overlay overlay rw\n2 1 8:1 " + mount + " rw - ext4 /dev/sda1 rw\n"
		if isContainers(resolvConf, mountinfo) != want {
			t.Error(mount)
		}
	}
}
