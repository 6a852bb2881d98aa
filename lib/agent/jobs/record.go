// Package jobs runs what outlives its host. A job's record is a folder, so that any holder and any version finds it.
package jobs

import (
	"slices"
	"strconv"
	"strings"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

const (
	keptEnded     = 32
	maxTitleBytes = 4096
)

// record is a job's id.
type record string

func jobsFolder() string { return places.Kept() + "/jobs" }

func (id record) path(file string) string { return jobsFolder() + "/" + string(id) + "/" + file }
func (id record) read(file string) string { return sys.Text(id.path(file), maxTitleBytes) }
func (id record) leader() proc.Token      { return proc.ParseToken(id.read("leader")) }

func allJobsMark() string      { return "job." + places.Container + "." }
func (id record) mark() string { return allJobsMark() + string(id) + "." }

// records are in the order of starting.
func records() (ids []record) {
	for _, job := range tendedJobs() {
		job.restore()
	}
	for _, name := range sys.Names(jobsFolder()) {
		if id := record(name); sys.Exists(id.path("leader")) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Status is running, killed, exited or lost.
type Status struct {
	State    string `json:"state"`
	ExitCode int    `json:"exitCode"`
	// Limits are those that may have killed it.
	Limits []string `json:"limits,omitempty"`
	// User is set where only the server of that user can do what was asked.
	User string `json:"user,omitempty"`
}

func (id record) isRunning() bool { return findTended(id) != nil || id.leader().IsAlive() }

func (id record) status() Status {
	if id.isRunning() {
		return Status{State: "running"}
	}
	if sys.Exists(id.path("killed")) {
		return Status{State: "killed"}
	}
	if code, err := strconv.Atoi(strings.TrimSpace(id.read("exit"))); err == nil {
		return Status{State: "exited", ExitCode: code, Limits: strings.Fields(id.read("limits"))}
	}
	// Another user's server is about to write the exit code, or still waits for the output to end.
	if agent := proc.ParseToken(id.read("agent")); id.read("user") != places.Guest && agent.IsAlive() {
		return Status{State: "running"}
	}
	return Status{State: "lost"}
}

func dropOldRecords(newest record) {
	ended := slices.DeleteFunc(records(), func(id record) bool { return id == newest || id.isService() || id.status().State == "running" })
	for _, id := range ended[:max(len(ended)-keptEnded, 0)] {
		sys.Remove(id.path(""))
	}
}
