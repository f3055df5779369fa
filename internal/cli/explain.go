package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/foldmcp/fold/internal/audit"
	"github.com/foldmcp/fold/internal/authn"
	"github.com/foldmcp/fold/internal/catalog"
	"github.com/foldmcp/fold/internal/command"
	"github.com/foldmcp/fold/internal/policy"
	"github.com/foldmcp/fold/internal/router"
	"github.com/foldmcp/fold/internal/wire"
	"github.com/foldmcp/fold/pkg/config"
)

func newExplain(h Host) *cobra.Command {
	var flags gatewayFlags
	var q router.Question
	var arguments string
	c := &cobra.Command{
		Use:   "explain [flags] NAME",
		Short: "Say whether a caller may use a tool, prompt or resource, and why",
		Long: `Says whether a caller may use a tool, prompt or resource, and why. NAME is written as a client writes it.

The exit code is 0 if it is allowed, 1 if it is denied, and 2 if there is no answer.`,
		Example: `  fold explain --config fold.json --sub ada --group eng github__create_issue
  fold explain --config fold.json --token - file:///etc/hosts < token.txt
  fold explain --config fold.json --sub ada --args '{"amount":250}' pay__refund`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(c *cobra.Command, args []string) error {
			q.Name = args[0]
			e, err := explain(c.Context(), h, &flags, q, []byte(arguments))
			if err == nil {
				err = show(flags.output, h.Stdout, e, writeExplanation)
			}
			if err != nil {
				// Scripts must not take a failure for a denial.
				_, _ = fmt.Fprintln(h.Stderr, "fold:", err)
				return command.Exit(2)
			} else if e.Decision != audit.Allow {
				return command.Exit(1)
			}
			return nil
		},
	}
	flags.declare(c, "the caller's `JWT`, which is verified")
	c.Flags().StringVar(&q.Subject, "sub", "", "the caller's `subject`, in place of a token")
	c.Flags().StringArrayVar(&q.Groups, "group", nil, "a `group` of the caller (repeatable)")
	c.Flags().StringArrayVar(&q.Claims, "claim", nil, "a claim of the caller, as `NAME=VALUE` (repeatable); a value that is not JSON is a string")
	c.Flags().StringVar(&q.Issuer, "issuer", "", "the caller's `issuer`, if several are trusted")
	c.Flags().StringVar(&q.Method, "method", "", "the `method` (default: resources/read for a URI, else tools/call)")
	c.Flags().StringVar(&arguments, "args", "", "the call's arguments, as a `JSON` object, for rules that have a condition")
	methods := cobra.FixedCompletions([]string{wire.CallTool, wire.GetPrompt, wire.ReadResource}, cobra.ShellCompDirectiveNoFileComp)
	_ = c.RegisterFlagCompletionFunc("method", methods) // it fails only for an unknown flag
	return c
}

func explain(ctx context.Context, h Host, flags *gatewayFlags, q router.Question, arguments []byte) (*explanation, error) {
	if v := jsontext.Value(arguments); len(v) > 0 && (v.Kind() != '{' || !v.IsValid(jsontext.AllowDuplicateNames(true))) {
		return nil, errors.New(`--args must be a JSON object, such as '{"amount":250}'`)
	}
	s, err := flags.open(h)
	if err != nil {
		return nil, err
	}
	defer s.close()
	var undiscovered error
	if s.cfg.Discovery != nil {
		_, _, undiscovered = s.discover(ctx, flags.timeout)
	}
	ctx, cancel := context.WithTimeout(ctx, flags.timeout)
	defer cancel()
	q.Token = s.token
	e, err := s.Explain(ctx, q)
	_, _, qualified := catalog.Unqualify(q.Name)
	switch {
	case err != nil:
		return nil, err
	case ctx.Err() != nil:
		return nil, errTimeout
	case undiscovered != nil && (e.Reason == "unknown_namespace" || e.Method == wire.ReadResource && !qualified):
		return nil, fmt.Errorf("the answer depends on discovery, which failed: %w", undiscovered)
	case s.emaError != nil && e.Reason == "untrusted_issuer":
		return nil, errors.Join(errors.New("the token may be one of the gateway's own, which cannot be verified here"), s.emaError)
	}
	return s.elaborate(ctx, e, q.Persona, arguments)
}

// An explanation adds to the router's what depends on the arguments, or on the hook.
type explanation struct {
	*router.Explanation
	Conditions []policy.Check     `json:"conditions,omitzero"`
	Hook       []config.HookPhase `json:"hook,omitzero"` // the phases in which it could still deny
}

var ruledReasons = []string{policy.DeniedByRule, policy.ConditionNotMet, policy.ConditionFailed, policy.AmbiguousArguments}

// elaborate asks policy again with the arguments, if no earlier stage has refused the call.
func (s *standIn) elaborate(ctx context.Context, plain *router.Explanation, persona router.Persona, arguments []byte) (*explanation, error) {
	e := &explanation{Explanation: plain}
	if e.Upstream != "" && (e.Decision == audit.Allow || slices.Contains(ruledReasons, e.Reason)) {
		who, err := s.Identify(ctx, persona)
		if err != nil {
			return nil, err
		}
		in, unread := policy.Input{Who: who}, error(nil)
		if e.Method != wire.ReadResource {
			in.Args = arguments
		}
		if e.Method == wire.CallTool {
			in.Annotations = func() (annotations []byte, err error) {
				list, err := s.tools(ctx, who, e.Upstream)
				if tool := list.Item(e.BareName); tool != nil {
					return wire.ParseNode(tool.JSON).Open("annotations").Bytes(), nil
				}
				unread = err
				return nil, cmp.Or(err, errors.New("the upstream does not list the tool"))
			}
		}
		var decision policy.Decision
		decision, e.Conditions = policy.Compile(s.cfg.Policy).Grant(who).ExplainCall(e.Upstream, e.Method, e.BareName, in)
		if unread != nil && !decision.Allowed {
			return nil, fmt.Errorf("the answer depends on the tool's annotations, which cannot be read: %w", unread)
		}
		e.conclude(decision)
	}
	if e.Decision == audit.Allow && s.cfg.Hook != nil {
		e.Hook = s.cfg.Hook.Phases
	}
	return e, nil
}

func (s *standIn) tools(ctx context.Context, who *authn.Principal, id string) (*catalog.List, error) {
	for _, l := range s.Listings(ctx, who, catalog.Tools) {
		if l.Upstream == id {
			return l.List, l.Err
		}
	}
	return nil, nil
}

func (e *explanation) conclude(d policy.Decision) {
	switch {
	case d.Allowed && e.Conditions == nil:
		return
	case d.Allowed && d.RuleID == "":
		e.Summary = "no deny applies, and the default decision is allow"
	case d.Allowed:
		e.Summary = fmt.Sprintf("rule %q allows it", d.RuleID)
	case d.Reason == policy.DeniedByRule:
		e.Summary = fmt.Sprintf("rule %q denies it", d.RuleID)
	case d.Reason == policy.ConditionNotMet:
		e.Summary = fmt.Sprintf("the condition of rule %q is not met", d.RuleID)
	default:
		e.Summary = fmt.Sprintf("the condition of rule %q cannot be evaluated", d.RuleID)
	}
	if e.Decision, e.RuleID, e.Reason, e.Nearest = audit.Deny, d.RuleID, d.Reason, nil; d.Allowed {
		e.Decision = audit.Allow
	}
}

func writeExplanation(e *explanation, p *page) {
	p.line("%s: %s", strings.ToUpper(e.Decision), e.Summary)
	p.row()
	for _, fact := range [][2]string{
		{"request", e.Method + " " + e.Name}, {"upstream", e.Upstream}, {"known there as", e.BareName},
		{"caller", e.Principal}, {"issuer", e.Issuer}, {"groups", strings.Join(e.Groups, ", ")},
		{"tenant", e.Tenant}, {"rule", e.RuleID}, {"reason", e.Reason},
	} {
		if fact[1] != "" {
			p.row("  "+fact[0], fact[1])
		} else if fact[0] == "tenant" && e.Principal != "" {
			p.row("  tenant", "(none)")
		}
	}
	if len(e.Conditions) > 0 {
		p.heading("Conditions:")
	}
	for _, check := range e.Conditions {
		p.row("  "+check.RuleID, fmt.Sprintf("%s when %s", check.Effect, check.When), cmp.Or(check.Error, strconv.FormatBool(check.Holds)))
	}
	for _, phase := range e.Hook {
		p.heading("The decision hook can still deny the %s. It was not asked.", phase)
	}
	if len(e.Nearest) > 0 {
		p.heading("Nearest rules:")
	}
	for _, near := range e.Nearest {
		p.line("  %s", near.RuleID)
		for _, miss := range near.Missed {
			p.row("    "+miss.Condition, fmt.Sprintf("wants %s; got %s", miss.Wants, miss.Got))
		}
	}
}
