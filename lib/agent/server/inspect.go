package server

import (
	"strings"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/wire"
)

// inspect notes each process, and gives the usage.
func inspect(call *wire.Call, _ struct{}) (any, error) {
	type described struct {
		Pid       int    `json:"pid"`
		ParentPid int    `json:"parentPid"`
		Command   string `json:"command,omitempty"`
		IsOurs    bool   `json:"isOurs,omitempty"`
	}
	processes := proc.InSandbox()
	for _, process := range processes {
		each := described{Pid: process.Pid, ParentPid: process.Parent, Command: process.CommandLine()}
		if process.IsAgent() || strings.Contains(each.Command, shell.Entry) || strings.Contains(each.Command, `eval "$_SANDKEEPER_`) {
			each.Command, each.IsOurs = "", true
		}
		if err := call.Note(each); err != nil {
			return nil, err
		}
	}
	return proc.Own().Usage(processes), nil
}
