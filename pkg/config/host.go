package config

import (
	"net/netip"
	"slices"
	"strings"
)

// MatchHost reports whether host matches one of patterns: an exact name,
// "*.suffix" for its subdomains only, or "*". Letter case, a final dot, a port
// and the brackets of an IPv6 address make no difference.
func MatchHost(patterns []string, host string) bool {
	host = bareHost(host)
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if pattern == "*" {
			return true
		}
		pattern = bareHost(pattern)
		if strings.HasPrefix(pattern, "*.") {
			cut := len(host) - len(pattern[1:])
			return cut > 0 && strings.EqualFold(host[cut:], pattern[1:]) && isDNSName(host)
		}
		// Equal lengths keep Unicode look-alikes, such as the Kelvin sign, from folding to ASCII.
		return host != "" && len(host) == len(pattern) && strings.EqualFold(host, pattern)
	})
}

// IsLoopback reports whether host is localhost or a loopback address. It resolves no name.
func IsLoopback(host string) bool {
	host = bareHost(host)
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().IsLoopback()
	}
	return strings.ToLower(host) == "localhost"
}

func bareHost(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > 0 && onlyOf(host[i+1:], digits) &&
		(host[i-1] == ']' || !strings.Contains(host[:i], ":")) {
		host = host[:i]
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		return host[1 : len(host)-1]
	}
	return strings.TrimSuffix(host, ".")
}

// isDNSName refuses a numeric last label, which some resolvers read as an address.
func isDNSName(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	return len(name) <= 253 && onlyOf(name, letters+digits+"-_.") && last != "" && !onlyOf(last, digits) &&
		name[0] != '.' && !strings.Contains(name, "..")
}

// isHost refuses an IPv6 zone, which is free text that could pose as a domain.
func isHost(host string) bool {
	if isDNSName(strings.TrimSuffix(host, ".")) {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.Zone() == ""
}

func isHostPattern(pattern string) bool {
	if suffix, ok := strings.CutPrefix(pattern, "*."); ok {
		return isDNSName(strings.TrimSuffix(suffix, "."))
	}
	return pattern == "*" || isHost(pattern) || strings.HasSuffix(pattern, "]") && isHost(bareHost(pattern))
}
