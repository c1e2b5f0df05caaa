package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/atomicfile"
)

// outputFlags are those of the commands that keep a config, or one key, in a file for a program.
func outputFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "replace `FILE` in one step; only its owner can read it"},
		&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "write again after each change, until interrupted"},
		&cli.StringFlag{Name: "exec", Usage: "run `COMMAND` in a shell after each write of --output, as to reload a program"},
	}
}

// An output writes states of one config, as outputFlags ask.
type output struct {
	*session
	encode    func(rollcall.ConfigState) (string, error)
	path      string // empty for standard output
	separator string // between two states on standard output

	last *string // the text that it wrote
}

func (s *session) output(encode func(rollcall.ConfigState) (string, error)) (*output, error) {
	for _, flag := range []string{"output", "exec"} {
		if s.cmd.IsSet(flag) && strings.TrimSpace(s.cmd.String(flag)) == "" { // as from an unset shell variable
			return nil, misuse(s.cmd, "--%s is empty", flag)
		}
	}
	o := &output{session: s, encode: encode}
	if path := s.cmd.String("output"); path != "-" {
		o.path = path
	}
	if s.cmd.IsSet("exec") && o.path == "" {
		return nil, misuse(s.cmd, "--exec needs --output FILE")
	}
	return o, nil
}

func (o *output) run(ctx context.Context) error {
	if o.cmd.Bool("watch") {
		return o.watch(ctx)
	}
	state, err := o.config().Read(ctx)
	if err != nil {
		return err
	}
	if _, err := o.write(state); err != nil {
		return err
	}
	return o.runCommand(ctx)
}

// watch fails only if the first write does. After that a reader is better served by the last good one.
func (o *output) watch(ctx context.Context) error {
	states, err := o.config().Watch(ctx)
	if err != nil {
		return err
	}
	var retry <-chan time.Time
	var reported string
	for state, open := <-states; open; {
		written, err := o.write(state)
		switch {
		case err == nil:
			retry, reported = nil, ""
		case o.last == nil:
			return err
		default:
			if retry = time.After(time.Second); err.Error() != reported {
				reported = err.Error()
				o.note("revision %d is not exported, and will be tried again: %v", state.Revision, err)
			}
		}
		if written {
			// It is not tried again: it may have done half its work, and a program that is not running needs no reload.
			if err := o.runCommand(ctx); err != nil && ctx.Err() == nil {
				o.note("revision %d is in the file, but %v", state.Revision, err)
			}
		}
		select {
		case <-retry:
		case state, open = <-states:
		}
	}
	return nil
}

// write does nothing if the text is what it wrote last.
func (o *output) write(state rollcall.ConfigState) (written bool, err error) {
	if state, err = o.ops.Decrypted(o.args[0], state); err != nil {
		return false, err
	}
	text, err := o.encode(state)
	switch {
	case err != nil || o.last != nil && text == *o.last:
		return false, err
	case o.path != "":
		err = replaceFile(o.path, text)
	case o.last == nil:
		_, err = io.WriteString(o.cmd.Root().Writer, text)
	default:
		_, err = io.WriteString(o.cmd.Root().Writer, o.separator+text)
	}
	if err == nil {
		o.last = &text
	}
	return err == nil, err
}

// replaceFile makes a private file in one step, so that a reader never sees a part of it.
func replaceFile(path, text string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so it is not replaced", path)
	}
	if err := atomicfile.Replace(path, []byte(text)); err != nil {
		// Without the temporary file's name, which is new at each try.
		return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}

// commandTimeout bounds --exec, since the next write waits for it.
const commandTimeout = 30 * time.Second

// runCommand runs --exec, if it is given. No key or value goes into its text.
func (o *output) runCommand(ctx context.Context) error {
	if !o.cmd.IsSet("exec") {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, fmt.Errorf("it took over %v, and was killed", commandTimeout))
	defer cancel()
	shell, flag := "sh", "-c"
	if runtime.GOOS == "windows" {
		shell, flag = "cmd", "/C"
	}
	command := exec.CommandContext(ctx, shell, flag, o.cmd.String("exec"))
	command.Stdout, command.Stderr = o.cmd.Root().Writer, o.cmd.Root().ErrWriter
	command.WaitDelay = time.Second // for what it has left running
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("--exec failed: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// usesOutput reports whether any of outputFlags is given.
func (s *session) usesOutput() bool {
	return s.cmd.IsSet("output") || s.cmd.Bool("watch") || s.cmd.IsSet("exec")
}

// saveKey is config get with outputFlags.
func (s *session) saveKey(ctx context.Context) error {
	if len(s.args) != 2 || !s.cmd.Bool("raw") || !s.cmd.IsSet("output") || s.cmd.IsSet("revision") {
		return misuse(s.cmd, "to keep a key in a file, give KEY, --raw and --output FILE, and no --revision; for a whole config, use config export")
	}
	key := s.args[1]
	out, err := s.output(func(state rollcall.ConfigState) (string, error) {
		entry := s.ops.ConfigOf(state).Entries[key]
		switch {
		case !entry.IsSet:
			return "", fmt.Errorf("key %q is not set in config %q", key, s.args[0])
		case s.ops.Hides(entry.Secret):
			return "", fmt.Errorf("key %q is secret; add --show-secrets", key)
		}
		return entry.Value, nil
	})
	if err != nil {
		return err
	}
	return out.run(ctx)
}
