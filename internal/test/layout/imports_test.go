package layout_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module      = "github.com/rollcall/rollcall"
	goRedis     = "github.com/redis/go-redis/v9"
	configModel = module + "/internal/config/model"
)

// A layer is a group of packages that may import the same things.
type layer string

const (
	helpers  layer = "the small helpers"
	shared   layer = "the shared packages"
	registry layer = "internal/registry"
	call     layer = "internal/call"
	config   layer = "internal/config"
	model    layer = "the model of a config"
	root     layer = "the root package"
	tools    layer = "internal/tool, the command, the console and the examples"
	tests    layer = "internal/test"
	redis    layer = "go-redis"
	outside  layer = "other modules"
)

// mayImport is the table of CONTRIBUTING.md. Every layer may also import itself,
// and modules other than go-redis.
var mayImport = map[layer][]layer{
	helpers:  {},
	model:    {helpers},
	shared:   {helpers, model, redis},
	registry: {helpers, shared},
	call:     {helpers},
	config:   {helpers, model, shared},
	root:     {helpers, model, shared, registry, call, config, redis},
	tools:    {helpers, model, shared, registry, call, config, root, redis},
	tests:    {helpers, model, shared, registry, call, config, root, tools, redis},
}

func layerOf(pkg string) layer {
	internal, isInternal := strings.CutPrefix(pkg, module+"/internal/")
	folder, _, _ := strings.Cut(internal, "/")
	switch {
	case strings.HasPrefix(pkg, goRedis):
		return redis
	case !strings.HasPrefix(pkg, module):
		return outside
	case pkg == module:
		return root
	case pkg == configModel:
		return model
	case !isInternal:
		return tools
	case slices.Contains([]string{"store", "link", "feed", "presence", "traffic", "saved", "caches", "inside"}, folder):
		return shared
	}
	if grouped, ok := map[string]layer{"registry": registry, "call": call, "config": config, "tool": tools, "test": tests}[folder]; ok {
		return grouped
	}
	return helpers
}

func TestImportsFollowTheLayout(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/...").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), module+"/internal/store")
	for line := range strings.Lines(string(out)) {
		packages := strings.Fields(line)
		from := layerOf(packages[0])
		for _, imported := range packages[1:] {
			to := layerOf(imported)
			allowed := to == outside || to == from || slices.Contains(mayImport[from], to)
			assert.True(t, allowed, "%s imports %s, but %s may not import %s", packages[0], imported, from, to)
		}
	}
}

// linked returns the packages that pkg links from other modules than this one.
func linked(t *testing.T, pkg string) []string {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{$.ImportPath}}{{end}}{{end}}", pkg).Output()
	require.NoError(t, err)
	return slices.Sorted(strings.FieldsSeq(string(out)))
}

func TestTheRootPackageLinksOnlyWhatGoRedisDoes(t *testing.T) {
	t.Parallel()
	ours := linked(t, module)
	require.Contains(t, ours, goRedis)
	assert.Equal(t, linked(t, goRedis), ours)
}
