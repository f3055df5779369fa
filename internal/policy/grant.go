package policy

// The reasons for a denial.
const (
	NoRuleForSubject = "no_rule_for_subject"
	NoRuleForName    = "no_rule_for_name"
)

// A Decision is what policy says of one invocation.
type Decision struct {
	Allowed bool
	RuleID  string // empty for the default decision
	Reason  string // empty if allowed
}

// A Grant is the rules that match a principal. It never changes.
type Grant struct {
	policy *Policy
	class  uint64
	sets   []*ruleSet // in the order of their first rules
}

// Class is equal only for grants that allow the same things, even across
// policies, so it can key a cache of filtered lists. Zero allows everything.
func (g *Grant) Class() uint64 { return g.class }

// Decide rules on a tools/call or prompts/get of a bare name, or on a
// resources/read of the upstream's own URI.
func (g *Grant) Decide(server, method, name string) Decision {
	m := methodOf(method)
	return g.decide(server, query{method: m, name: name, exactOnly: m == readResource && g.hasDots(name)})
}

// DecideTemplate rules on listing and completing a resource template. It allows
// one whose text, or some expansion of it, Decide would allow to be read.
func (g *Grant) DecideTemplate(server, uriTemplate string) Decision {
	q := query{method: readResource, name: uriTemplate, exactOnly: g.hasDots(uriTemplate)}
	if len(g.sets) > 0 && !q.exactOnly {
		q.template = parseTemplate(uriTemplate)
	}
	return g.decide(server, q)
}

// Reaches reports whether anything at all is allowed on server.
func (g *Grant) Reaches(server string) bool {
	if g.policy.allowByDefault {
		return true
	}
	for _, set := range g.sets {
		for range set.on(server) {
			return true
		}
	}
	return false
}

// hasDots spares the scan where no rule could care.
func (g *Grant) hasDots(uri string) bool { return len(g.sets) > 0 && hasDotSegment(uri) }

func (g *Grant) decide(server string, q query) Decision {
	none := len(g.policy.ruleIDs)
	rule := none
	for _, set := range g.sets {
		if set.first >= rule {
			break
		}
		for allowed := range set.on(server) {
			rule = allowed.first(&q, rule)
		}
	}
	switch {
	case rule != none:
		return Decision{Allowed: true, RuleID: g.policy.ruleIDs[rule]}
	case g.policy.allowByDefault:
		return Decision{Allowed: true}
	case len(g.sets) == 0:
		return Decision{Reason: NoRuleForSubject}
	default:
		return Decision{Reason: NoRuleForName}
	}
}
