// Command rollcall shows and changes the services, configs and caches of a
// namespace. Run rollcall --help, or see docs/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/audit"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func main() {
	logging.Disable() // a failure is reported once, by run
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends a read of standard input
	os.Exit(run(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}

const (
	exitFailure  = 1
	exitUsage    = 2
	exitRejected = 3
	exitDrift    = 4
	exitTrouble  = 5
)

// run returns the exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.Reader, root.Writer, root.ErrWriter = stdin, stdout, stderr
	err := root.Run(ctx, args)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	message := strings.TrimPrefix(err.Error(), "rollcall: ")
	if errors.Is(err, rollcall.ErrUnknownKey) {
		message += " (--force writes it anyway)"
	}
	_, _ = fmt.Fprintln(stderr, "rollcall:", escapeLines(message))
	if _, misused := errors.AsType[usageError](err); misused || errors.Is(err, ops.ErrUndone) {
		return exitUsage
	}
	if errors.Is(err, rollcall.ErrRejected) {
		return exitRejected
	}
	return exitFailure
}

// An exitCode ends a command that has said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

type usageError struct{ error }

func misuse(cmd *cli.Command, format string, args ...any) error {
	return usageError{fmt.Errorf("%s; see %s --help", fmt.Sprintf(format, args...), cmd.FullName())}
}

func newRoot() *cli.Command {
	root := &cli.Command{
		Name:  "rollcall",
		Usage: "show and change services, configs and caches",
		Description: examples(
			"export ROLLCALL_REDIS=redis://redis.internal:6379/0 ROLLCALL_PASSWORD=...",
			"rollcall -n prod instances pay",
			"rollcall -n prod config set checkout timeout=3s --wait",
			"source <(rollcall completion bash)"),
		Flags: append(connectionFlags(),
			&cli.BoolFlag{Name: "json", Usage: "print JSON, for scripts"},
			&cli.BoolFlag{Name: "show-secrets", Usage: "print secret values instead of a mask"},
			&cli.StringFlag{Name: keyFileFlag, TakesFile: true, Usage: "`FILE` of private keys, to show or convert encrypted secrets"}),
		Commands: []*cli.Command{
			overviewCommand(), trafficCommand(), releaseCommand(),
			servicesCommand(), instancesCommand(), callersCommand(), processesCommand(),
			routeCommand(), drainCommand(true), drainCommand(false), invalidateCommand(),
			eventsCommand(), doctorCommand(), keygenCommand(), aclCommand(), snapshotCommand(), restoreCommand(), registerCommand(), serveCommand(), tokenCommand(),
			{Name: "config", Usage: "show and change configs", Commands: []*cli.Command{
				listCommand(), getCommand(), setCommand(), unsetCommand(), historyCommand(),
				rollbackCommand(), statusCommand(), exportCommand(), importCommand(), diffCommand(), deleteCommand(),
				canaryCommand(), promoteCommand(), abortCommand(), encryptCommand(), decryptCommand(),
			}},
		},
		EnableShellCompletion:           true,
		ConfigureShellCompletionCommand: func(cmd *cli.Command) { cmd.Hidden = false },
		ExitErrHandler:                  func(context.Context, *cli.Command, error) {}, // run exits, not the library
	}
	finish(root)
	return root
}

// finish sets what all commands have in common.
func finish(cmd *cli.Command) {
	cmd.DisableSliceFlagSeparator = true
	cmd.OnUsageError = func(_ context.Context, cmd *cli.Command, err error, _ bool) error { return misuse(cmd, "%v", err) }
	if len(cmd.Commands) == 0 {
		cmd.HideHelpCommand = true // a service may be named help
		return
	}
	cmd.Action = func(_ context.Context, cmd *cli.Command) error {
		if cmd.Args().Present() {
			return misuse(cmd, "there is no command %q", cmd.Args().First())
		}
		if cmd == cmd.Root() {
			return cli.ShowRootCommandHelp(cmd)
		}
		return cli.ShowSubcommandHelp(cmd)
	}
	for _, sub := range cmd.Commands {
		finish(sub)
	}
}

func examples(lines ...string) string { return "Examples:\n  " + strings.Join(lines, "\n  ") }

// A session is one command's run.
type session struct {
	*rollcall.Client
	ops  ops.Operator
	cmd  *cli.Command
	args []string
}

func newSession(cmd *cli.Command, client *rollcall.Client) *session {
	operator := ops.Operator{Client: client, ShowSecrets: cmd.Bool("show-secrets"), Keys: keyring(cmd)}
	return &session{Client: client, ops: operator, cmd: cmd, args: cmd.Args().Slice()}
}

const many = 1 << 30

var looksLikeFlag = regexp.MustCompile(`^--?[A-Za-z]`)

// action checks the number of arguments and connects before it calls do.
func action(least, most int, do func(context.Context, *session) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if cmd.NArg() < least || cmd.NArg() > most {
			return misuse(cmd, "usage: %s", strings.TrimSpace(cmd.FullName()+" "+cmd.ArgsUsage))
		}
		// The parser takes all that follows a negative number for arguments, --namespace too.
		if slices.ContainsFunc(cmd.Args().Slice(), looksLikeFlag.MatchString) && !slices.Contains(cmd.Root().Args().Slice(), "--") {
			return misuse(cmd, "put flags before an argument that starts with a dash, and -- between them")
		}
		client, disconnect, err := connect(ctx, cmd)
		if err != nil {
			return err
		}
		defer disconnect()
		s := newSession(cmd, client)
		return do(audit.WithAuthor(ctx, s.author()), s)
	}
}
