package walls

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/wire"
)

// These are the calls of a pod's init container, which holds the sandbox back until its walls are seen to stand.

const knockingTime = 400 * time.Millisecond

// apiServer is the one address that is ever probed. The kubelet gives it to every container.
func apiServer() (netip.AddrPort, error) {
	address, badAddress := netip.ParseAddr(os.Getenv("KUBERNETES_SERVICE_HOST"))
	port, badPort := strconv.ParseUint(os.Getenv("KUBERNETES_SERVICE_PORT"), 10, 16)
	if badAddress != nil || badPort != nil {
		return netip.AddrPort{}, errors.New("the pod is not given the API server's address")
	}
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), nil
}

// Survey says what the pod has been told of its cluster.
func Survey(*wire.Call, struct{}) (any, error) {
	api, err := apiServer()
	servers := []netip.Addr{}
	for _, server := range nameServers(linesOf("/etc/resolv.conf")) {
		servers = append(servers, server.Range.Addr())
	}
	return map[string]any{"host": api.Addr(), "port": api.Port(), "nameServers": servers}, err
}

// Probe says whether the API server takes any of that many connections, on which nothing is sent.
func Probe(_ *wire.Call, request struct{ Connections int }) (any, error) {
	api, err := apiServer()
	if err != nil {
		return nil, err
	}
	answers := make([]bool, max(request.Connections, 1))
	failures := make([]error, len(answers))
	var all sync.WaitGroup
	for index := range answers {
		all.Add(1)
		go func() {
			defer all.Done()
			answers[index], failures[index] = reaches(api)
		}()
	}
	all.Wait()
	return map[string]bool{"isReached": slices.Contains(answers, true)}, errors.Join(failures...)
}

// reaches asks the kernel once more when the time is up. With a deadline, a pod that is short of CPU would seem walled.
func reaches(place netip.AddrPort) (bool, error) {
	var address syscall.Sockaddr = &syscall.SockaddrInet6{Addr: place.Addr().As16(), Port: int(place.Port())}
	family := syscall.AF_INET6
	if place.Addr().Is4() {
		family, address = syscall.AF_INET, &syscall.SockaddrInet4{Addr: place.Addr().As4(), Port: int(place.Port())}
	}
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return false, err
	}
	defer syscall.Close(socket)
	if err := syscall.Connect(socket, address); err != syscall.EINPROGRESS {
		return err == nil, nil
	}
	for began := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		isLate := time.Since(began) > knockingTime
		if _, err := syscall.Getpeername(socket); err == nil {
			return true, nil
		}
		if refusal, err := syscall.GetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_ERROR); err != nil || refusal != 0 || isLate {
			return false, err
		}
	}
}

// Pass lets the init container end. It does not answer: no process with its privilege may be left when the sandbox starts.
func Pass(*wire.Call, struct{}) (any, error) {
	err := os.WriteFile(places.Run+"/passed", []byte{'\n'}, 0o644)
	if err == nil {
		os.Exit(0)
	}
	return nil, err
}
