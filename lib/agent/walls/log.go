package walls

import (
	"encoding/binary"
	"net/netip"
	"syscall"
)

// From linux/netfilter/nfnetlink_log.h.
const (
	logGroup      = 1
	configMessage = logSubsystem | 1
	packetPart    = 9
	// Enough for the headers.
	copiedBytes = 64
)

// openLog gives a socket on which each refused packet arrives; or -1, since a fence holds without one.
func openLog() int {
	log, err := openNetfilter()
	if err != nil {
		return -1
	}
	const bind, copyPacket = 1, 2
	mode := append(binary.BigEndian.AppendUint32(nil, copiedBytes), copyPacket, 0)
	if ask(log, message(configMessage, 0, syscall.AF_UNSPEC, logGroup, attribute(1, []byte{bind}), attribute(2, mode), number(5, 1))) != nil ||
		commit(table(bothIPs).firstRule(refusedChain, logTo(logGroup))) != nil {
		return -1
	}
	return log
}

// destinationOf gives false for what no program has asked for, such as the answer to a stranger's knock.
func destinationOf(packet []byte) (netip.AddrPort, bool) {
	var address netip.Addr
	var protocol byte
	switch {
	case len(packet) >= 20 && packet[0]>>4 == 4:
		address, protocol = netip.AddrFrom4([4]byte(packet[16:])), packet[9]
		packet = packet[min(4*int(packet[0]&15), len(packet)):]
	case len(packet) >= 40 && packet[0]>>4 == 6:
		address, protocol, packet = netip.AddrFrom16([16]byte(packet[24:])), packet[6], packet[40:]
	}
	switch {
	case !address.IsValid() || address.IsMulticast() || len(packet) < 8:
	case protocol == syscall.IPPROTO_UDP || protocol == syscall.IPPROTO_TCP && len(packet) > 13 && packet[13]&(syn|ack) == syn:
		return netip.AddrPortFrom(address, binary.BigEndian.Uint16(packet[2:])), true
	case protocol == syscall.IPPROTO_ICMP && packet[0] == 8 || protocol == syscall.IPPROTO_ICMPV6 && packet[0] == 128:
		return netip.AddrPortFrom(address, 0), true
	}
	return netip.AddrPort{}, false
}

func refusedIn(datagram []byte) (found []netip.AddrPort) {
	messages, _ := syscall.ParseNetlinkMessage(datagram)
	for _, message := range messages {
		if message.Header.Type != logSubsystem || len(message.Data) < netfilterHeaderBytes {
			continue
		}
		if place, ok := destinationOf(attributeIn(message.Data[netfilterHeaderBytes:], packetPart)); ok {
			found = append(found, place)
		}
	}
	return found
}
