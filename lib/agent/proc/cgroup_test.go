package proc

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"sandkeeper/agent/sys"
)

type files map[string]string

func (all files) with(name, text string) files {
	changed := maps.Clone(all)
	changed[name] = text
	return changed
}

var (
	containerID = strings.Repeat("0123456789abcdef", 4)

	version2 = files{
		"cgroup.procs":   "1\n7",
		"pids.events":    "max 3",
		"pids.max":       "10",
		"pids.current":   "7",
		"memory.max":     "67108864",
		"memory.events":  "low 0\nhigh 0\nmax 412\noom 5\noom_kill 2\noom_group_kill 1",
		"memory.current": "5000",
		"memory.stat":    "anon 1\ninactive_file 1000",
		"cpu.stat":       "usage_usec 9000\nuser_usec 1",
	}
	version1 = files{
		"pids/pids.events":             "max 3",
		"pids/pids.current":            "7",
		"memory/memory.limit_in_bytes": "67108864",
		"memory/memory.oom_control":    "oom_kill_disable 0\nunder_oom 0\noom_kill 2",
		"memory/memory.usage_in_bytes": "5000",
		"memory/memory.stat":           "inactive_file 1\ntotal_inactive_file 1000",
		"cpu,cpuacct/cpuacct.usage":    "9000000",
	}
)

func memberOf(path string) string {
	return "8:pids:" + path + "\n4:memory:" + path + "\n2:cpu,cpuacct:" + path + "\n0::" + path
}

// cgroupOf is what a sandbox finds, given its /proc/self/cgroup and the files in a folder of /sys/fs/cgroup.
func cgroupOf(t *testing.T, membership, folder string, all files) Cgroup {
	root := t.TempDir()
	for name, text := range all {
		if err := sys.Put(root+folder+"/"+name, text+"\n"); err != nil {
			t.Fatal(err)
		}
	}
	return findCgroup(root, membership+"\n")
}

func TestOnlyTheSandboxsOwnHitsAreCounted(t *testing.T) {
	scope, own := "/system.slice/docker-"+containerID+".scope", memberOf("/docker/"+containerID)
	both, onlyPids, neither := Hits{pids: 3, memory: 2}, Hits{pids: 3, memory: -1}, Hits{pids: -1, memory: -1}
	for _, each := range []struct {
		name, membership, folder string
		files                    files
		want                     Hits
	}{
		{"v2, in a namespace of its own", "0::/", "", version2, both},
		{"v2, in the host's namespace", "0::" + scope, scope, version2, both},
		{"v2, with only its own part mounted", "0::" + scope, "", version2, both},
		{"v2, shared with the host", "0::/", "", version2.with("cgroup.procs", "0\n0\n1\n7"), neither},
		{"v2, with no memory limit", "0::/", "", version2.with("memory.max", "max"), onlyPids},
		{"v1, a container's", own, "", version1, both},
		{"v1, a login session's", memberOf("/user.slice/user-1000.slice/session-2.scope"), "", version1, neither},
		{"v1, the machine's", memberOf("/"), "", version1, neither},
		{"v1, with no memory limit", own, "", version1.with("memory/memory.limit_in_bytes", "9223372036854771712"), onlyPids},
		{"nonsense", "nonsense", "", version2, neither},
	} {
		if got := cgroupOf(t, each.membership, each.folder, each.files).Hits(); got != each.want {
			t.Errorf("%s: got %+v, want %+v", each.name, got, each.want)
		}
	}
}

func TestOnlyACounterThatWasKnownAndHasGrownIsAHit(t *testing.T) {
	for _, each := range []struct {
		before, after Hits
		want          []string
	}{
		{Hits{0, 0}, Hits{4, 1}, []string{"memory", "pids"}},
		{Hits{4, 1}, Hits{4, 1}, nil},
		{Hits{-1, -1}, Hits{4, 1}, nil},
		{Hits{0, 0}, Hits{-1, -1}, nil},
	} {
		if got := each.after.Since(each.before); !slices.Equal(got, each.want) {
			t.Errorf("from %v to %v: got %v, want %v", each.before, each.after, got, each.want)
		}
	}
}

func TestRoomIsWhatThePidLimitLeaves(t *testing.T) {
	if limited := cgroupOf(t, "0::/", "", version2); !limited.HasRoom(3) || limited.HasRoom(4) {
		t.Error("7 of 10 should leave room for 3")
	}
	if !cgroupOf(t, "0::/", "", version2.with("pids.max", "max")).HasRoom(1000) || !(Cgroup{}).HasRoom(1000) {
		t.Error("with no limit there should be room")
	}
}

func TestUsageLeavesOutTheCache(t *testing.T) {
	for _, cgroup := range []Cgroup{cgroupOf(t, "0::/", "", version2), cgroupOf(t, memberOf("/docker/"+containerID), "", version1)} {
		if got, want := cgroup.Usage(nil), (Usage{MemoryBytes: 4000, CPUMs: 9, Pids: 7}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
