package ports

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"
)

func TestOnlyServersThatConnectWouldReachCount(t *testing.T) {
	for line, wanted := range map[string]bool{
		"0: 00000000:1F40 00000000:0000 0A":                  true,
		"0: 0100007F:1F40 00000000:0000 0A":                  true,
		"0: 00000000000000000000000001000000:1F40 0:0000 0A": true,
		"0: 0000000000000000FFFF00000100007F:1F40 0:0000 0A": true,
		"0: 0200007F:1F40 00000000:0000 0A":                  false,
		"0: 0100007F:1F41 00000000:0000 0A":                  false,
		"0: 0100007F:1F40 0100007F:9999 01":                  false,
		"0: 0100007F:1F40":                                   false,
	} {
		if hasServer("sl local_address rem_address st\n"+line, 8000) != wanted {
			t.Errorf("%q: wanted %v", line, wanted)
		}
	}
}

func pair(t *testing.T) (*socket, *net.TCPConn) {
	server, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback4(), 0)))
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	ours, err := dial(context.Background(), netip.AddrPortFrom(loopback4(), uint16(server.Addr().(*net.TCPAddr).Port)))
	if err != nil {
		t.Fatal(err)
	}
	theirs, err := server.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ours.close(); theirs.Close() })
	return ours, theirs
}

func TestAResetThatAWriteHeardOfIsNoEndToTheReader(t *testing.T) {
	ours, theirs := pair(t)
	_, _ = theirs.Write([]byte("part"))
	_ = theirs.SetLinger(0)
	theirs.Close()
	for err := error(nil); err == nil; {
		_, err = ours.Write([]byte("more"))
	}
	var read bytes.Buffer
	var err error
	for err == nil {
		err = ours.passOn(&read, 3, new(sync.Mutex))
	}
	if read.String() != "part" || err != syscall.ECONNRESET {
		t.Errorf("read %q, and then %v", read.String(), err)
	}
}

func TestClosingResetsUnlessTheOutputWasEnded(t *testing.T) {
	for _, isEnded := range []bool{true, false} {
		ours, theirs := pair(t)
		if isEnded {
			ours.closeWrite()
		}
		ours.close()
		if _, err := io.ReadAll(theirs); (err == nil) != isEnded {
			t.Errorf("ended: %v, but the peer got %v", isEnded, err)
		}
	}
}
