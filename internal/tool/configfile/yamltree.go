package configfile

import (
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/rollcall/rollcall/internal/limits"
)

const unknownTag = "a tag is not understood; put a value that starts with ! in quotes"

var knownTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq", "!!merge"}

// checkTree refuses what would be misread, or take long to read. It follows no
// alias, so its cost is that of the text.
func checkTree(root *yaml.Node) error {
	c := treeCheck{sizes: map[*yaml.Node]int{}}
	_, err := c.check(root)
	return err
}

type treeCheck struct {
	sizes   map[*yaml.Node]int // of each anchored node that has ended
	aliased int                // the sizes that aliases stand for, together
}

// check returns about how many bytes n has with its aliases expanded.
func (c *treeCheck) check(n *yaml.Node) (size int, err error) {
	if n.Kind == yaml.AliasNode {
		return c.checkAlias(n)
	}
	if !slices.Contains(knownTags, n.ShortTag()) {
		return 0, errorAt(n.Line, unknownTag)
	}
	size = len(n.Value) + 1
	for _, child := range n.Content {
		childSize, err := c.check(child)
		if err != nil {
			return 0, err
		}
		size += childSize
	}
	if n.Anchor != "" {
		c.sizes[n] = size
	}
	if n.Kind == yaml.MappingNode {
		return size, checkKeys(n)
	}
	return size, nil
}

func (c *treeCheck) checkAlias(n *yaml.Node) (size int, err error) {
	size, ended := c.sizes[n.Alias]
	if !ended {
		return 0, errorAt(n.Line, "an alias is inside its own anchor")
	}
	if c.aliased += size; c.aliased > limits.ConfigBytes {
		return 0, errorAt(n.Line, "aliases expand past the limit of %d MiB for a config", limits.ConfigBytes>>20)
	}
	return size, nil
}

func checkKeys(mapping *yaml.Node) error {
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, line := target(pair[0]), pair[0].Line
		if key.Kind != yaml.ScalarNode {
			return errorAt(line, "a key is a list or a mapping; put a value that starts with {{ in quotes")
		}
		if key.Style == 0 && hasOddSpaceAtAnEnd(key.Value) {
			return errorAt(line, oddSpace)
		}
		if hasNoValue := isNull(pair[1]) && pair[1].Value == ""; mapping.Style&yaml.FlowStyle != 0 && hasNoValue && isTightMember(key) {
			return errorAt(line, tightColon)
		}
		if first, repeated := lines[key.Value]; repeated {
			return errRepeated(line, key.Value, first)
		}
		lines[key.Value] = line
		if !isMerge(key) {
			continue
		}
		for _, source := range mergeSources(pair[1]) {
			if target(source).Kind != yaml.MappingNode {
				return errorAt(line, "<< takes a mapping or a list of mappings")
			}
		}
	}
	return nil
}

// A Member is one key of a YAML mapping, with its value.
type Member struct {
	Name  string
	Line  int
	Value *yaml.Node // not an alias
}

// MembersOf lists a mapping's own members, and then those that << merges into it.
// Of two with one name, the earlier counts.
func MembersOf(mapping *yaml.Node) (members []Member) {
	seen := map[string]bool{}
	var collect func(*yaml.Node)
	collect = func(mapping *yaml.Node) {
		var sources []*yaml.Node
		for pair := range slices.Chunk(mapping.Content, 2) {
			if key := target(pair[0]); isMerge(key) {
				sources = mergeSources(pair[1])
			} else if !seen[key.Value] {
				seen[key.Value] = true
				members = append(members, Member{key.Value, pair[0].Line, target(pair[1])})
			}
		}
		for _, source := range sources {
			collect(target(source))
		}
	}
	collect(mapping)
	return members
}

func mergeSources(value *yaml.Node) []*yaml.Node {
	if list := target(value); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{value}
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool  { return n.ShortTag() == "!!null" }
func isMerge(n *yaml.Node) bool { return n.ShortTag() == "!!merge" }
