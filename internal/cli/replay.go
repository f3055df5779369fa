package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxEventBytes = 256 << 10 // the gateway clips its events to far less

func newReplay(h Host) *cobra.Command {
	var flags gatewayFlags
	c := &cobra.Command{
		Use:   "replay [flags] FILE...",
		Short: "List who would gain or lose what under a new configuration",
		Long: `Judges the calls in audit files again under a new configuration, and lists who would gain or lose what.
A FILE of - is standard input. Nothing is called.`,
		Example: `  fold replay --config new.json audit.jsonl
  zcat audit.*.gz | fold replay --config new.json --json -`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, files []string) error {
			r, err := replay(c.Context(), h, &flags, files)
			if err != nil {
				return err
			}
			return show(flags.output, h.Stdout, r, writeReplay)
		},
	}
	flags.declare(c, "")
	return c
}

func replay(ctx context.Context, h Host, flags *gatewayFlags, files []string) (*replayReport, error) {
	cfg, err := flags.load(h)
	if err != nil {
		return nil, err
	}
	j, err := newJudge(ctx, h, cfg, flags.timeout)
	if err != nil {
		return nil, err
	}
	defer j.names.close()
	r := &replayer{judge: j, report: newReplayReport(), progress: io.Discard}
	if j.undiscovered != nil {
		r.report.DiscoveryError = j.undiscovered.Error()
	}
	if isTerminal(h.Stderr) {
		r.progress = h.Stderr
		defer fmt.Fprintf(h.Stderr, "\r%40s\r", "")
	}
	for _, file := range files {
		if err := r.readFile(ctx, file, h.Stdin); err != nil {
			return nil, err
		}
	}
	if bad := r.report.Unreadable; r.report.Events == 0 && bad.Lines > 0 {
		return nil, fmt.Errorf("no line is an audit event; %s: %s", bad.First[0].location, bad.First[0].Cause)
	} else if r.report.Events == 0 {
		return nil, errors.New("the input is empty")
	}
	return r.report.sorted(), nil
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}

// An event is what a replay needs of an audit event.
type event struct {
	Time      string   `json:"time"`
	Principal string   `json:"principal"`
	Issuer    string   `json:"issuer"`
	Groups    []string `json:"groups"`
	Tenant    string   `json:"tenant"`
	Method    string   `json:"method"`
	Name      string   `json:"name"`
	Upstream  string   `json:"upstream"`
	Decision  string   `json:"decision"`
	RuleID    string   `json:"ruleId"`
	Outcome   string   `json:"outcome"`
	Reason    string   `json:"reason"`
}

type replayer struct {
	judge    *judge
	report   *replayReport
	progress io.Writer
}

func (r *replayer) readFile(ctx context.Context, name string, in io.Reader) error {
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		in = f
	}
	lines := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxEventBytes)
	for at := (location{name, 1}); ; at.Line++ {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			r.report.unreadable(at, "it is longer than any audit event")
			for errors.Is(err, bufio.ErrBufferFull) && ctx.Err() == nil {
				_, err = lines.ReadSlice('\n')
			}
		} else if line = bytes.TrimSpace(line); len(line) > 0 {
			r.readLine(ctx, at, line)
		}
		if err = cmp.Or(ctx.Err(), err); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
	}
}

func (r *replayer) readLine(ctx context.Context, at location, line []byte) {
	var e event
	err := json.Unmarshal(line, &e)
	if _, wrongType := errors.AsType[*json.SemanticError](err); err != nil && !wrongType {
		r.report.unreadable(at, "it is not one whole JSON object")
		return
	} else if line[0] == '[' {
		r.report.unreadable(at, "it is a JSON array; put one event on each line, as jq -c '.[]' does")
		return
	} else if err != nil || e.Time == "" || e.Outcome == "" {
		r.report.unreadable(at, "it is JSON, but not an audit event")
		return
	}
	if r.report.add(at, &e, r.judge.rule(ctx, &e)); r.report.Events%25_000 == 0 {
		_, _ = fmt.Fprintf(r.progress, "\r%d events", r.report.Events)
	}
}
