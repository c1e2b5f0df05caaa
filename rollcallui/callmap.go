package rollcallui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// A call is an arrow of the map. An empty From stands for the processes that serve nothing.
type call struct{ From, To string }

// A callMap is a drawing of who calls whom, with callers to the left.
type callMap struct {
	Width, Height int
	Boxes         []*box
	Arrows        []arrow
	Callees       map[string][]callee // by caller: the same as a list, for a narrow screen
}

// A box is a service or, without a Row, a place that is kept free for an arrow to pass through.
type box struct {
	Row         *serviceRow
	X, Y, Width int

	column  int
	callers []*box // in the column before
}

type callee struct {
	Name  string
	State tone // of the calls to it
}

type arrow struct {
	call
	Path  string
	State tone
}

const (
	maxMapBoxes = 60

	narrowestBox, widestBox = 150, 250
	boxHeight, boxPadding   = 46, 24
	letterWidth, lineHeight = 8, 17
	columnGap, rowGap       = 52, 16
	passHeight              = 6
	mapMargin               = 8
)

// drawMap lays out calls. It returns nil for a map too large to read.
func drawMap(calls map[call]tone, rows map[string]*serviceRow) *callMap {
	m := callMap{Callees: map[string][]callee{}}
	sorted := slices.SortedFunc(maps.Keys(calls), func(a, b call) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	boxes := map[string]*box{}
	for _, c := range sorted {
		for _, name := range []string{c.From, c.To} {
			if boxes[name] == nil {
				boxes[name] = &box{Row: cmp.Or(rows[name], &serviceRow{})}
				m.Boxes = append(m.Boxes, boxes[name])
			}
		}
	}
	if len(boxes) > maxMapBoxes {
		return nil
	}
	for name, column := range columnsOf(sorted) {
		boxes[name].column = column
	}

	all := slices.Clone(m.Boxes)
	routes := make([][]*box, len(sorted)) // each from left to right
	for i, c := range sorted {
		left, right := boxes[c.From], boxes[c.To]
		if left.column > right.column {
			left, right = right, left
		}
		routes[i] = []*box{left}
		for column := left.column + 1; column <= right.column; column++ {
			next := right
			if column < right.column {
				next = &box{column: column}
				all = append(all, next)
			}
			next.callers = append(next.callers, routes[i][len(routes[i])-1])
			routes[i] = append(routes[i], next)
		}
	}
	m.place(all)
	for i, c := range sorted {
		m.Arrows = append(m.Arrows, arrow{c, pathThrough(routes[i], boxes[c.From] != routes[i][0]), calls[c]})
		m.Callees[c.From] = append(m.Callees[c.From], callee{c.To, calls[c]})
	}
	return &m
}

// columnsOf puts each service to the right of its callers, leaving out the calls that close a cycle.
func columnsOf(calls []call) map[string]int {
	callees, called := map[string][]string{}, map[string]bool{}
	for _, c := range calls {
		callees[c.From], called[c.To] = append(callees[c.From], c.To), true
	}
	var order []string // callees before their callers
	visited := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if !visited[name] {
			visited[name] = true
			for _, callee := range callees[name] {
				visit(callee)
			}
			order = append(order, name)
		}
	}
	for _, c := range calls {
		if !called[c.From] {
			visit(c.From)
		}
	}
	for _, c := range calls {
		visit(c.From)
	}

	columns, placed := map[string]int{}, map[string]bool{}
	for _, name := range slices.Backward(order) {
		placed[name] = true
		for _, callee := range callees[name] {
			if !placed[callee] {
				columns[callee] = max(columns[callee], columns[name]+1)
			}
		}
	}
	return columns
}

// nameWidth estimates the width of the box's name, which is in a font of fixed width.
// Most letters that take three bytes are East Asian, and twice as wide.
func (b *box) nameWidth() (width int) {
	if b.Row != nil {
		for _, r := range visible(b.Row.Name) {
			width += letterWidth * ((utf8.RuneLen(r) + 1) / 2)
		}
	}
	return width
}

func (b *box) neededWidth() int { return min(max(b.nameWidth()+boxPadding, narrowestBox), widestBox) }

// Height has room for all the lines of a long name.
func (b *box) Height() int {
	if b.Row == nil {
		return passHeight
	}
	return boxHeight + b.nameWidth()/(widestBox-boxPadding-letterWidth)*lineHeight
}

func (b *box) middle() int { return b.Y + b.Height()/2 }

// place centres each column, with its boxes in the order of their callers, so that few arrows cross.
func (m *callMap) place(boxes []*box) {
	columns, widths, heights := map[int][]*box{}, map[int]int{}, map[int]int{}
	for _, b := range boxes {
		columns[b.column] = append(columns[b.column], b)
		widths[b.column] = max(widths[b.column], b.neededWidth())
		heights[b.column] += b.Height() + rowGap
		m.Height = max(m.Height, heights[b.column]-rowGap+2*mapMargin)
	}
	callersMiddle := func(b *box) (sum int) {
		for _, caller := range b.callers {
			sum += caller.middle()
		}
		return sum / max(len(b.callers), 1)
	}
	x := mapMargin
	for column := range len(columns) {
		slices.SortStableFunc(columns[column], func(a, b *box) int { return cmp.Compare(callersMiddle(a), callersMiddle(b)) })
		y := (m.Height - heights[column] + rowGap) / 2
		for _, b := range columns[column] {
			b.X, b.Y, b.Width = x, y, widths[column]
			y += b.Height() + rowGap
		}
		x += widths[column] + columnGap
	}
	m.Width = x - columnGap + mapMargin
}

// pathThrough returns the SVG path along route, which ends where the arrow's head goes.
func pathThrough(route []*box, leftward bool) string {
	type point struct{ x, y int }
	var points []point // both ends of each gap between two columns
	for i := 1; i < len(route); i++ {
		points = append(points, point{route[i-1].X + route[i-1].Width, route[i-1].middle()}, point{route[i].X, route[i].middle()})
	}
	if leftward { // a little lower, to stay clear of an arrow the other way
		slices.Reverse(points)
		points[0].y += boxHeight / 4
		points[len(points)-1].y += boxHeight / 4
	}
	var path strings.Builder
	move := "M"
	for gap := range slices.Chunk(points, 2) {
		from, to := gap[0], gap[1]
		middle := (from.x + to.x) / 2
		fmt.Fprintf(&path, "%s%d %d C%d %d %d %d %d %d", move, from.x, from.y, middle, from.y, middle, to.y, to.x, to.y)
		move = " L"
	}
	return path.String()
}
