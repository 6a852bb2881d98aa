// Package duty counts what the agent must stay for: connections, jobs, and output that has to be discarded.
package duty

import "sync"

var duties struct {
	sync.Mutex
	count  int
	onNone func()
}

// Take gives the function that ends the duty. It may be called more than once.
func Take() (done func()) {
	duties.Lock()
	defer duties.Unlock()
	duties.count++
	return sync.OnceFunc(func() {
		duties.Lock()
		defer duties.Unlock()
		if duties.count--; duties.count == 0 && duties.onNone != nil {
			duties.onNone()
		}
	})
}

// OnNone has the task run each time that the last duty ends. No new one is taken meanwhile.
func OnNone(task func()) {
	duties.Lock()
	defer duties.Unlock()
	duties.onNone = task
}
