package fields

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type common struct {
	Debug bool `config:"debug" default:"no"`
}

type database struct {
	URL string `config:"url"`
}

func TestOfListsKeysThroughGroups(t *testing.T) {
	type config struct {
		common
		Main     database  `config:"db"`
		Backup   *database `config:"backup, secret"`
		Skipped  int       `config:"-"`
		Untagged database
	}
	list, err := Of(reflect.TypeFor[config]())
	require.NoError(t, err)
	var filled config
	secret := map[string]bool{}
	for _, f := range list {
		secret[f.Key] = f.Secret
		value, err := f.Parse("on", false)
		require.NoError(t, err)
		f.In(reflect.ValueOf(&filled).Elem()).Set(value)
	}
	assert.Equal(t, map[string]bool{"debug": false, "db.url": false, "backup.url": true}, secret)
	assert.Equal(t, config{common: common{true}, Main: database{"on"}, Backup: &database{"on"}}, filled)
}

type mistaken struct {
	hidden int       `config:"hidden"` //nolint:unused // the mistake under test
	First  int       `config:"twice"`
	Second int       `config:"twice"`
	Bad    int       `config:"bad" default:"x"`
	Typo   int       `config:"typo,secert"`
	Empty  int       `config:""`
	Chan   chan int  `config:"chan"`
	Group  database  `config:"group" default:"x"`
	Loop   *mistaken `config:"loop"`
}

func TestOfNamesEveryMistakeAtOnce(t *testing.T) {
	_, err := Of(reflect.TypeFor[mistaken]())
	for _, want := range []string{
		"hidden: it is unexported", "also used by field First", "bad default", `unknown tag option "secert"`,
		"Empty: key is empty", "cannot be read from text", "a group takes no default", "cannot contain itself",
	} {
		assert.ErrorContains(t, err, want)
	}
	for _, tag := range []reflect.StructTag{`config: "a"`, `config:a`, `config:"a" default:5`} {
		_, err := Of(reflect.StructOf([]reflect.StructField{{Name: "A", Type: reflect.TypeFor[int](), Tag: tag}}))
		assert.ErrorContains(t, err, "malformed", tag)
	}
	_, err = Of(reflect.TypeFor[struct{ A int }]())
	assert.ErrorContains(t, err, "no field with a config tag")
}

func TestRedactFindsASecretsParts(t *testing.T) {
	secrets := []string{" line\tbreak\n", `{"token": ["t0ken"]}`, "db://u:p%40ss@h", "k1, k2", ""}
	assert.Equal(t, `"[secret]" [secret] [secret] [secret] plain`, Redact(`"line\tbreak" t0ken p@ss k2 plain`, secrets))
	for secret, said := range map[string][2]string{
		"db://u:Xk9f#@h":      {`parse "db://u:Xk9f": invalid port ":Xk9f" in "dsn"`, `parse "[secret]": invalid port "[secret]" in "dsn"`},
		"u:b@tcp(h)/x":        {"b is too big", "[secret] is too big"},
		"host=h password=pw1": {"refused pw1.", "refused [secret]."},
	} {
		assert.Equal(t, said[1], Redact(said[0], []string{secret}))
	}
}
