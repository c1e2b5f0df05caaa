package doctor

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall/rollcall"
)

//go:embed rights.lua
var rightsScript string

// rights says what the user may do with the configs that there are, and with routes.
func (e *exam) rights(ctx context.Context) Finding {
	names, err := e.master.SMembers(ctx, e.prefix+"configs").Result()
	if refusal := e.refusal(err); refusal != "" {
		return Finding{"rights", Unknown, "The configs could not be listed: " + refusal, ""}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == rollcall.RoutesConfig })
	slices.Sort(names)
	anyName := rand.Text()
	asked := slices.Concat([]string{e.prefix, anyName, rollcall.RoutesConfig}, names)
	answers, err := e.master.Eval(ctx, rightsScript, []string{e.unusedName()}, asked).StringSlice()
	switch refusal := e.refusal(err); {
	case refusal != "":
		return Finding{"rights", Unknown, "The server could not be asked: " + refusal, ""}
	case len(answers) == 0:
		return Finding{"rights", OK, "This server has no rights by config, which need Redis 7: whoever may bind a config may change it.", ""}
	}
	ofAny, ofRoutes, byRight := answers[0], answers[1], map[string][]string{}
	for i, right := range answers[2:] {
		byRight[right] = append(byRight[right], names[i])
	}
	if ofAny == "write" && ofRoutes == "write" && len(byRight["write"]) == len(names) {
		return Finding{"rights", OK, "This user may read and change every config, and the routes.", ""}
	}

	found := fmt.Sprintf("Of %d configs, this user may change %s, only read %s, and not read %s. ",
		len(names), listed(byRight["write"]), listed(byRight["read"]), listed(byRight[""]))
	switch ofRoutes {
	case "write":
		return Finding{"rights", OK, found + "It may change the routes.", ""}
	case "read":
		return Finding{"rights", OK, found + "It follows the routes, and may not change them.", ""}
	}
	return Finding{"rights", Risk, found + "It may not read the routes, so its calls ignore them.", "Give it the rules that rollcall acl prints."}
}

func listed(names []string) string {
	const most = 10
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%d (%s, ...)", len(names), strings.Join(names[:most], ", "))
	}
	return fmt.Sprintf("%d (%s)", len(names), strings.Join(names, ", "))
}
