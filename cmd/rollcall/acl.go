package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/tool/acl"
)

func aclCommand() *cli.Command {
	return &cli.Command{
		Name: "acl", ArgsUsage: "USER", Usage: "print the line that confines a Redis user to some configs",
		Description: "It needs Redis 7 or later, and does not connect. The line is for the namespace, and for the DB in --redis.\n" +
			"It replaces the user's rights, and keeps its passwords. Every user may register, call, follow routes and invalidate.\n\n" + examples(
			"rollcall -n prod acl orders --bind 'orders*' --bind company | redis-cli",
			"rollcall -n prod acl orders-ci --write 'orders*' --routes"),
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "bind", Usage: "may read and bind the `CONFIG`, in which * stands for any text"},
			&cli.StringSliceFlag{Name: "write", Usage: "may also change the `CONFIG`"},
			&cli.BoolFlag{Name: "routes", Usage: "may change the routes of every service"},
		},
		Action: printACL,
	}
}

func printACL(_ context.Context, cmd *cli.Command) error {
	if cmd.NArg() != 1 {
		return misuse(cmd, "usage: %s USER; give each config a --bind or --write of its own, and quote a *", cmd.FullName())
	}
	user := cmd.Args().First()
	if user == "default" {
		return misuse(cmd, "every client without a user name is the user default, redis-cli too; choose another name")
	}
	if err := acl.CheckWord("user", user); err != nil {
		return misuse(cmd, "%v", err)
	}
	rights := acl.Rights{Namespace: cmd.String("namespace"), Bind: cmd.StringSlice("bind"), Write: cmd.StringSlice("write"), Routes: cmd.Bool("routes")}
	rdb, _, err := newRedis(cmd)
	if err != nil {
		return err
	}
	if single, ok := rdb.(*redis.Client); ok {
		rights.DB = single.Options().DB
	}
	_ = rdb.Close() // it has not connected
	rules, err := rights.Rules()
	if err != nil {
		return misuse(cmd, "%v", err)
	}

	s, line := newSession(cmd, nil), "ACL SETUSER "+user+" "+strings.Join(rules, " ")
	for _, name := range append(rights.Bind, rights.Write...) {
		if strings.Contains(name, ",") {
			s.note("%s is taken for one config; for several, repeat the flag", limits.Quote(name))
		}
	}
	s.note("a new user also needs a password: ACL SETUSER %s >PASSWORD", user)
	if cmd.Bool("json") {
		return s.show(struct {
			User  string   `json:"user"`
			Rules []string `json:"rules"`
		}{user, rules})
	}
	_, err = fmt.Fprintln(cmd.Root().Writer, line)
	return err
}
