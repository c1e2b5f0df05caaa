package access

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyATeamsMembersWriteItsNames(t *testing.T) {
	p, err := Parse(`
teams:
  orders: {members: [ann, bob, 007], write: &shop [orders*, cart.v1]}
  pay:
    members:
      - bob
    write: ["*-pay"]
  oncall: {members: [root], write: ["*"]}
  helpers: {members: [dan], write: *shop}
  readers: {members: [eve]}
  nobody: {members: , write: [x]}
users:
`)
	require.NoError(t, err)
	for _, c := range []struct {
		user, name string
		may        bool
	}{
		{"ann", "orders", true}, {"ann", "orders/eu.v2", true}, {"ann", "cart.v1", true}, {"007", "orders", true}, {"dan", "orders", true},
		{"ann", "my-orders", false}, {"ann", "Orders", false}, {"ann", "cartxv1", false}, {"ann", "cart.v12", false}, {"ann", "*", false},
		{"ann", "eu-pay", false}, {"bob", "eu-pay", true}, {"bob", "orders", true}, {"root", "*", true}, {"root", "rollcall.routes", true},
		{"eve", "orders", false}, {"Ann", "orders", false}, {"", "x", false},
	} {
		assert.Equal(t, c.may, p.MayWrite(c.user, c.name), c)
	}
	assert.True(t, p.IsWriter("ann"))
	assert.False(t, p.IsWriter("eve"))
}

func TestThePrintedLineGivesAnyNameItsToken(t *testing.T) {
	for _, user := range []string{"ann", "ann@example.com", "Ann O'Neil", "张伟", "007", "null", "*", "a: b #c", "<<"} {
		token, line, err := NewToken(user)
		require.NoError(t, err)
		assert.NotContains(t, line, token)
		p, err := Parse("users:\n  " + line)
		require.NoError(t, err, line)
		found, _ := p.UserOf(token)
		assert.Equal(t, user, found)
		_, known := p.UserOf(HashOf(token).String())
		assert.False(t, known, "whoever reads the file has no token")
	}
	for _, user := range []string{"", " ann", "a\nb", `a\nb`, "\xff", strings.Repeat("x", NameRunes)} {
		_, _, err := NewToken(user)
		assert.Error(t, err, user)
	}
}

func TestAMistakeIsNamedWithItsLine(t *testing.T) {
	const token = "rollcall_SECRETSECRETSECRET"
	hash := HashOf(token).String()
	for text, cause := range map[string]string{
		"# nothing":                      "it has no keys",
		"```yaml\nusers:\n```":           "a Markdown code fence",
		"- ann":                          "line 1: the file must be a mapping",
		"user:\n  ann: {}":               "line 1: the file may have only users and teams",
		"users:\nann: {}":                "line 2: the file may have only users and teams; check the spelling and the indentation",
		"users:\n  ann: " + token:        `line 2: user "ann" must be a mapping`,
		"users:\n  ann: {" + token + "}": `line 2: user "ann" may have only token-sha256`,
		"users:\n  ann: {token-sha256: " + token + "}":                           `line 2: the token-sha256 of user "ann" is not 64 hexadecimal digits`,
		"users:\n  ann: {token-sha256: " + hash[1:] + "}":                        "not 64 hexadecimal digits",
		"users:\n  a: {token-sha256: " + hash + "}\n  a: {}":                     `line 3: key "a" is there twice`,
		"users:\n  a: &a {token-sha256: " + strings.ToUpper(hash) + "}\n  b: *a": `line 3: user "b" has the same token as "a"`,
		"teams:\n  a: {members: ann}":                                            `line 2: the members of team "a" must be a list`,
		"teams:\n  a: {members: [[ann]]}":                                        "must be a list of names",
		"teams:\n  a: {members: [ann], writes: [a]}":                             `team "a" may have only members and write`,
		"teams:\n  a: {members: [ann], write: ['']}":                             "line 2: ",
		"teams:\n  a: {members: [ann], write: [*]}":                              "put a value that starts with * in quotes",
	} {
		_, err := Parse(text)
		if assert.ErrorContains(t, err, cause, text) {
			assert.NotContains(t, err.Error(), "SECRET")
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("users:\n  a: {token-sha256: " + HashOf("").String() + "}\nteams:\n  t: {members: &m [a], write: *m}")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := Parse(text); err == nil {
			assert.False(t, p.IsWriter(""), "a visitor without a name")
		}
	})
}
