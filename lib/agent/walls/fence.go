// Package walls limits where the sandbox's packets may go, in its own network namespace. That takes NET_ADMIN once,
// which the sandbox itself never has.
package walls

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
)

// Named has the addresses that stand for names under network rules.
var Named = netip.MustParsePrefix("127.64.0.0/10")

// Opening is a place that may be reached, though it lies in a closed range.
type Opening struct {
	Range netip.Prefix `json:"range"`
	// Names stand in for the range. They are those of /etc/hosts, which the engine writes at each start.
	Names []string `json:"names"`
	// Port is 0 for all.
	Port uint16 `json:"port"`
}

// Plan is what to raise. A container's door keeps the agent that made it, so every later host must be able to send it one.
type Plan struct {
	Open   []Opening      `json:"open"`
	Closed []netip.Prefix `json:"closed"`
	// Answers: TCP connections that come from outside are answered, as published ports need.
	Answers bool `json:"answers"`
	// IsGated: the container's first process waits for the fence.
	IsGated bool `json:"isGated"`
	// Proxy is set in place of the rest. Connections to Named go to this port of the loopback.
	Proxy uint16 `json:"proxy"`
}

const (
	// As many as a resolver uses.
	mostNameServers = 3
	refusedChain    = "refused"
)

func linesOf(path string) (lines [][]string) {
	contents, _ := os.ReadFile(path)
	for line := range strings.Lines(string(contents)) {
		if fields := strings.Fields(line); len(fields) > 1 {
			lines = append(lines, fields)
		}
	}
	return lines
}

func alone(text string) (netip.Prefix, bool) {
	address, err := netip.ParseAddr(text)
	return netip.PrefixFrom(address.WithZone(""), address.BitLen()), err == nil
}

func nameServers(resolvConf [][]string) (found []Opening) {
	for _, fields := range resolvConf {
		if address, ok := alone(fields[1]); ok && fields[0] == "nameserver" && len(found) < mostNameServers {
			found = append(found, Opening{Range: address, Port: 53})
		}
	}
	return found
}

func (opening Opening) ranges(hosts [][]string) (found []netip.Prefix) {
	if opening.Range.IsValid() {
		return []netip.Prefix{opening.Range}
	}
	for _, fields := range hosts {
		isNamed := slices.ContainsFunc(fields[1:], func(name string) bool { return slices.Contains(opening.Names, name) })
		if address, ok := alone(fields[0]); ok && isNamed {
			found = append(found, address)
		}
	}
	return found
}

// Other sandboxes and the host are on these, whatever addresses the engine has chosen.
func ownSubnets() (subnets []netip.Prefix, err error) {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if subnet, err := netip.ParsePrefix(address.String()); err == nil && !subnet.Addr().IsLoopback() {
			subnets = append(subnets, subnet)
		}
	}
	return subnets, err
}

func (plan Plan) fence(subnets []netip.Prefix, resolvConf, hosts [][]string) (changes [][]byte) {
	const ours, chain = table(bothIPs), "output"
	add := func(expressions ...[]byte) { changes = append(changes, ours.lastRule(chain, expressions...)) }
	changes = [][]byte{
		ours.create(),
		ours.chain(refusedChain),
		ours.lastRule(refusedChain, byProtocol(syscall.IPPROTO_TCP), reset()),
		ours.lastRule(refusedChain, prohibit()),
		ours.outputChain(chain, "filter", 0),
	}
	add(onLoopback(), accept())
	add(isDiscovery(), accept())
	if plan.Answers {
		add(opensNoConnection(), accept())
	}
	for _, opening := range append(nameServers(resolvConf), plan.Open...) {
		for _, prefix := range opening.ranges(hosts) {
			if opening.Port == 0 {
				add(toRange(prefix), accept())
				continue
			}
			for _, protocol := range []byte{syscall.IPPROTO_TCP, syscall.IPPROTO_UDP} {
				add(toRange(prefix), byProtocol(protocol), toPort(opening.Port), accept())
			}
		}
	}
	for _, prefix := range append(subnets, plan.Closed...) {
		add(toRange(prefix), goTo(refusedChain))
	}
	return changes
}

func (plan Plan) redirection() [][]byte {
	const ours, chain = table(onlyIPv4), "output"
	return [][]byte{
		ours.create(),
		ours.outputChain(chain, "nat", -100),
		ours.lastRule(chain, toRange(Named), byProtocol(syscall.IPPROTO_TCP), redirectTo(plan.Proxy)),
	}
}

// Raise leaves alone what is up already: by then the sandbox may have changed the files that this reads.
func Raise(plan Plan) error {
	changes := plan.redirection()
	if plan.Proxy == 0 {
		subnets, err := ownSubnets()
		if err != nil {
			return err
		}
		changes = plan.fence(subnets, linesOf("/etc/resolv.conf"), linesOf("/etc/hosts"))
	}
	err := commit(changes...)
	if err != nil && !errors.Is(err, syscall.EEXIST) {
		return fmt.Errorf("nftables refused the rules: %w", err)
	}
	if plan.IsGated {
		return openGate(err != nil)
	}
	return nil
}
