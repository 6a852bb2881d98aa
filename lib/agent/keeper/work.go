package keeper

import (
	"os"

	"sandkeeper/agent/jobs"
	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
)

// userWork tells whether the user has anything running.
type userWork struct {
	// The image's own were there before the keeper, or descend from what was.
	services map[proc.Token]bool
	// What the engine had exec'd at the last look.
	visitors map[proc.Token]bool
	since    uint64
}

func newUserWork() *userWork {
	self, _ := proc.Find(os.Getpid())
	work := &userWork{services: map[proc.Token]bool{}, since: self.Started}
	if places.HostMark == "" {
		for _, process := range proc.List() {
			work.services[process.Token] = true
		}
	}
	return work
}

// What the engine has exec'd counts from the second time that it is seen, so that a mere look is no use.
// Until then the answer is unsure.
func (work *userWork) look() (isBusy, isUnsure bool) {
	processes := proc.List()
	agents := map[int]bool{}
	for _, process := range processes {
		agents[process.Pid] = process.IsAgent()
	}
	isService := jobs.ServiceTest()
	earlier := work.visitors
	work.visitors = map[proc.Token]bool{}
	for _, process := range processes {
		switch {
		case agents[process.Pid] || work.services[process.Token]:
		case places.HostMark != "":
			isBusy = isBusy || process.Started >= work.since &&
				proc.Carries(process.Pid, "_SANDKEEPER_HOST="+places.HostMark) && proc.Carries(process.Pid, proc.CommandMark("")) &&
				!isService(process)
		case process.Parent == 1 || agents[process.Parent]:
			isBusy = isBusy || !isService(process)
		case process.Parent == 0:
			work.visitors[process.Token] = true
			isBusy = isBusy || earlier[process.Token]
		}
	}
	return isBusy, len(work.visitors) > 0
}
