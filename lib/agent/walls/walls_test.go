package walls

import (
	"net/netip"
	"reflect"
	"syscall"
	"testing"
)

func tcpPacket(flags byte) []byte {
	packet := make([]byte, 40)
	packet[0], packet[9], packet[23], packet[33] = 0x45, syscall.IPPROTO_TCP, 80, flags
	copy(packet[16:], []byte{10, 1, 2, 3})
	return packet
}

func logged(packet []byte) []byte {
	return message(logSubsystem, 0, syscall.AF_INET, logGroup, text(10, "prefix"), attribute(packetPart, packet))
}

func TestOnlyAnAttemptToConnectIsARefusal(t *testing.T) {
	found := refusedIn(append(logged(tcpPacket(syn|ack)), logged(tcpPacket(syn))...))
	if !reflect.DeepEqual(found, []netip.AddrPort{netip.MustParseAddrPort("10.1.2.3:80")}) {
		t.Fatal(found)
	}
}

func TestOnlyThreeNameServersAreOpened(t *testing.T) {
	lines := [][]string{{"search", "10.0.0.9"}, {"nameserver", "fe80::1%eth0"}, {"nameserver", "x"}}
	for range 5 {
		lines = append(lines, []string{"nameserver", "10.0.0.2"})
	}
	found := nameServers(lines)
	if len(found) != 3 || found[0].Range.String() != "fe80::1/128" || found[2].Range.String() != "10.0.0.2/32" || found[2].Port != 53 {
		t.Fatal(found)
	}
}

func FuzzRefusedIn(f *testing.F) {
	f.Add(logged(tcpPacket(syn)))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		for _, place := range refusedIn(datagram) {
			if !place.IsValid() {
				t.Fatal(place)
			}
		}
	})
}
