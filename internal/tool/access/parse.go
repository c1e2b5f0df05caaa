package access

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/tool/configfile"
)

const hashField = "token-sha256"

// Parse reads the text of a file. Its errors give a line, and never quote a token.
//
// A list or a mapping may be left empty, and a member needs no token. Otherwise taking
// someone out could be a mistake, which would leave the version that has them in force.
func Parse(text string) (*Policy, error) {
	root, err := configfile.ParseYAML(text)
	if err != nil {
		return nil, err
	}
	sections, err := fieldsOf(root, "the file", "users", "teams")
	if err != nil {
		return nil, err
	}
	p := &Policy{users: map[TokenHash]string{}, hashes: map[string]TokenHash{}, rights: map[string][]*regexp.Regexp{}}
	if err := eachEntry(sections["users"], "users", p.addUser); err != nil {
		return nil, err
	}
	if err := eachEntry(sections["teams"], "teams", p.addTeam); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Policy) addUser(user configfile.Member) error {
	if err := checkUser(user.Name); err != nil {
		return fmt.Errorf("line %d: %w", user.Line, err)
	}
	what := "user " + limits.Quote(user.Name)
	fields, err := fieldsOf(user.Value, what, hashField)
	if err != nil || isEmpty(fields[hashField]) {
		return err
	}
	digits, err := hex.DecodeString(fields[hashField].Value)
	if err != nil || len(digits) != len(TokenHash{}) {
		return fmt.Errorf("line %d: the %s of %s is not 64 hexadecimal digits; use the line that rollcall token prints", user.Line, hashField, what)
	}
	hash := TokenHash(digits)
	if other, taken := p.users[hash]; taken {
		return fmt.Errorf("line %d: %s has the same token as %s", user.Line, what, limits.Quote(other))
	}
	p.users[hash], p.hashes[user.Name] = user.Name, hash
	return nil
}

func (p *Policy) addTeam(team configfile.Member) error {
	what := "team " + limits.Quote(team.Name)
	fields, err := fieldsOf(team.Value, what, "members", "write")
	if err != nil {
		return err
	}
	members, err := namesIn(fields["members"], "the members of "+what, checkUser)
	if err != nil {
		return err
	}
	patterns, err := namesIn(fields["write"], "write of "+what, func(name string) error { return limits.CheckName("name", name) })
	if err != nil || len(patterns) == 0 {
		return err
	}
	for i, pattern := range patterns {
		patterns[i] = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
	}
	names, err := regexp.Compile(`^(?:` + strings.Join(patterns, "|") + `)$`)
	if err != nil {
		return fmt.Errorf("line %d: %s has too many names to write", team.Line, what)
	}
	for _, member := range members {
		p.rights[member] = append(p.rights[member], names)
	}
	return nil
}

func isEmpty(n *yaml.Node) bool { return n == nil || n.ShortTag() == "!!null" }

func eachEntry(mapping *yaml.Node, what string, do func(configfile.Member) error) error {
	if isEmpty(mapping) {
		return nil
	}
	if mapping.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: %s must be a mapping, with a space after each colon", mapping.Line, what)
	}
	for _, entry := range configfile.MembersOf(mapping) {
		if err := do(entry); err != nil {
			return err
		}
	}
	return nil
}

// fieldsOf refuses a field that is not known, since it is most likely a misspelt one.
func fieldsOf(mapping *yaml.Node, what string, known ...string) (map[string]*yaml.Node, error) {
	fields := map[string]*yaml.Node{}
	return fields, eachEntry(mapping, what, func(field configfile.Member) error {
		if !slices.Contains(known, field.Name) {
			return fmt.Errorf("line %d: %s may have only %s; check the spelling and the indentation", field.Line, what, strings.Join(known, " and "))
		}
		fields[field.Name] = field.Value
		return nil
	})
}

func namesIn(list *yaml.Node, what string, check func(string) error) (names []string, err error) {
	if isEmpty(list) {
		return nil, nil
	}
	var items []*string
	if list.Kind != yaml.SequenceNode || list.Decode(&items) != nil || slices.Contains(items, nil) {
		return nil, fmt.Errorf("line %d: %s must be a list of names, such as [a, b]", list.Line, what)
	}
	for _, name := range items {
		if err := check(*name); err != nil {
			return nil, fmt.Errorf("line %d: %w", list.Line, err)
		}
		names = append(names, *name)
	}
	return names, nil
}
