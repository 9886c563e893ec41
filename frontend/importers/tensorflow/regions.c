// Recovering the branches and loops of a flat graph.
//
// A node runs in the most deeply nested location of any of its inputs. Each use of a branch's
// Switch starts its own region, and two regions are merged when a node consumes values of both.
// Branches on one predicate therefore stay separate after an optimiser has deduplicated their
// Switches.
#include "frontend/importers/tensorflow/body.h"

#include "frontend/importers/common/limits.h"
#include "frontend/importers/tensorflow/values.h"

#include <string.h>

enum { TEST, BODY }; // A loop's sides.

struct region_finder {
    struct body *body;
    struct table frames; ///< Maps a frame name to its loop.
    const struct tf_node *node;
};

static void require_structure(const struct region_finder *f, bool condition) {
    if (!condition)
        UNSUPPORTED("the node %s is not part of a well-formed branch or loop",
                    quote_name(f->node->def->name));
}

// ---- Locations

struct region *region_find_root(struct region *region) {
    for (; region && region->merged_into; region = region->merged_into)
        if (region->merged_into->merged_into) // Path halving keeps later searches short.
            region->merged_into = region->merged_into->merged_into;
    return region;
}

static int get_nesting_depth(struct tf_location location) {
    int depth = 0;
    for (; location.region; location = region_find_root(location.region)->parent)
        depth++;
    return depth;
}

/// Adds a branch that `switch_node` enters, or a loop if that is NULL.
static struct region *add_region(const struct region_finder *f, struct tf_node *switch_node,
                                 struct tf_location parent) {
    struct arena *arena = get_scratch_arena();
    graph_size_enter_block(&(struct graph_size){get_nesting_depth(parent)});
    struct region region = {!switch_node,
                            parent,
                            .index = f->body->regions.count,
                            .name = f->node->def->name,
                            .switch_node = switch_node,
                            .side_count = switch_node ? tf_node_count_sides(switch_node) : 2};
    struct region *added = arena_copy(arena, &region, sizeof region);
    PUSH(arena, f->body->regions, added);
    if (switch_node)
        PUSH(arena, switch_node->switched_regions, added);
    return added;
}

static struct tf_location merge_locations(const struct region_finder *f, struct tf_location a,
                                          struct tf_location b);

/// Merges the regions `a` and `b`, which have the same depth, and returns the representative.
static struct region *merge_regions(const struct region_finder *f, struct region *a,
                                    struct region *b) {
    a = region_find_root(a);
    b = region_find_root(b);
    if (a != b) {
        require_structure(f,
                          a && b && !a->is_loop && !b->is_loop && a->side_count == b->side_count);
        a->parent = merge_locations(f, a->parent, b->parent);
        b->merged_into = a;
    }
    return a;
}

/// Returns the location of a node that has inputs from `a` and `b`. A loop's body can read the
/// values that enter its test.
static struct tf_location merge_locations(const struct region_finder *f, struct tf_location a,
                                          struct tf_location b) {
    int depth_difference = get_nesting_depth(a) - get_nesting_depth(b);
    if (depth_difference < 0)
        return merge_locations(f, b, a);
    struct tf_location enclosing = a;
    for (int i = 0; i < depth_difference; i++)
        enclosing = region_find_root(enclosing.region)->parent;
    struct region *region = merge_regions(f, enclosing.region, b.region);
    require_structure(f, enclosing.side == b.side || region->is_loop);
    return depth_difference > 0 || a.side >= b.side ? a : b;
}

static struct tf_location get_source_location(struct edge edge) {
    const struct tf_node *source = edge.source;
    if (!source->boundary_region ||
        (source->role == ROLE_SWITCH && edge.result_index == CONTROL_EDGE))
        return source->location;
    if (source->role == ROLE_ENTER || source->role == ROLE_SWITCH)
        return (struct tf_location){source->boundary_region,
                                    source->role == ROLE_SWITCH ? edge.result_index : 0};
    return region_find_root(source->boundary_region)->parent;
}

/// A control edge from a Switch does not enter its branch.
static bool is_shareable_edge(struct edge edge) {
    return edge.source->is_shareable &&
           (edge.source->role != ROLE_SWITCH || edge.result_index != CONTROL_EDGE);
}

/// Returns the location of one use of `edge`.
static struct tf_location locate_use(const struct region_finder *f, struct edge edge) {
    struct tf_location location = get_source_location(edge);
    struct region *region = region_find_root(location.region);
    require_structure(f, !region || location.side < region->side_count);
    if (is_shareable_edge(edge) && region && !region->is_loop)
        location.region = add_region(f, region->switch_node, region->parent);
    return location;
}

// ---- Nodes

static bool is_in_loop(const struct tf_node *node) {
    return node->location.region && node->location.region->is_loop;
}

/// Also sorts the data inputs by their sides.
static void locate_branch_merge(const struct region_finder *f, struct tf_node *node) {
    int count = tf_node_count_data_inputs(node);
    struct edge *sorted = NEW_ARRAY(get_scratch_arena(), struct edge, count);
    for (int i = 0; i < count; i++) {
        struct tf_location use = locate_use(f, node->inputs.items[i]);
        require_structure(f, use.region && !use.region->is_loop &&
                                 use.region->side_count == count && !sorted[use.side].source);
        sorted[use.side] = node->inputs.items[i];
        struct tf_location previous = {i ? node->boundary_region : use.region};
        require_structure(f, get_nesting_depth(previous) == get_nesting_depth(use));
        node->boundary_region = merge_regions(f, previous.region, use.region);
    }
    memcpy(node->inputs.items, sorted, count * sizeof *sorted);
    node->location = node->boundary_region->parent;
}

static struct region *get_entered_loop(struct region_finder *f, const struct tf_node *enter) {
    const char *frame = tf_node_get_attribute(enter->def, "frame_name")->text;
    void **entry = table_find_or_insert_name(&f->frames, get_scratch_arena(), frame ? frame : "");
    if (!*entry)
        *entry = add_region(f, NULL, enter->location);
    struct region *loop = *entry;
    require_structure(f, get_nesting_depth(loop->parent) == get_nesting_depth(enter->location));
    loop->parent = merge_locations(f, loop->parent, enter->location);
    return loop;
}

static struct region *get_switch_region(const struct region_finder *f, struct tf_node *node) {
    if (node->inputs.items[1].source->role != ROLE_LOOP_CONDITION)
        return add_region(f, node, node->location);
    require_structure(f, is_in_loop(node) && node->inputs.items[0].source->back_edge_source);
    return node->location.region;
}

/// Records whether `node` depends on a carried value. A loop's body cannot read such a value from
/// the test.
static void mark_loop_variant(const struct region_finder *f, struct tf_node *node) {
    node->is_loop_variant = node->back_edge_source != NULL;
    FOR_EACH (edge, node->inputs)
        node->is_loop_variant |=
            edge->result_index != CONTROL_EDGE && edge->source->is_loop_variant;
    require_structure(f,
                      !node->is_loop_variant || !is_in_loop(node) || node->location.side == TEST);
    node->is_loop_variant &= !node->boundary_region;
}

/// Whether `node` adds no op to its branch. Its location must be known.
static bool is_shareable(const struct tf_node *node) {
    if (node->role == ROLE_SWITCH)
        return !node->boundary_region->is_loop;
    if (!node->location.region || is_in_loop(node) || tf_node_is_assertion(node) ||
        !(tf_node_is_identity(node) || tf_node_has_type(node, "Const|NoOp")))
        return false;
    FOR_EACH (edge, node->inputs)
        if (!is_shareable_edge(*edge) &&
            get_nesting_depth(get_source_location(*edge)) == get_nesting_depth(node->location))
            return false;
    return true;
}

static void locate_node(struct region_finder *f, struct tf_node *node) {
    f->node = node;
    tf_node_fold_control_flow(node);
    if (node->role == ROLE_MERGE && !node->back_edge_source) {
        locate_branch_merge(f, node);
        return;
    }
    require_structure(f, node->role < ROLE_ENTER ||
                             tf_node_count_data_inputs(node) == 1 + (node->role == ROLE_SWITCH));
    FOR_EACH (edge, node->inputs)
        node->location = merge_locations(f, node->location, locate_use(f, *edge));
    bool needs_loop = node->back_edge_source || node->role == ROLE_EXIT ||
                      node->role == ROLE_NEXT_ITERATION || node->role == ROLE_LOOP_CONDITION;
    require_structure(f, !needs_loop || is_in_loop(node));
    if (node->role == ROLE_ENTER)
        node->boundary_region = get_entered_loop(f, node);
    else if (node->role == ROLE_SWITCH)
        node->boundary_region = get_switch_region(f, node);
    else if (node->role == ROLE_EXIT)
        node->boundary_region = node->location.region;
    node->is_shareable = is_shareable(node);
    mark_loop_variant(f, node);
}

// ---- Topological order

static const int *sort_topologically(const struct body *body, const dependency_list *dependencies,
                                     int count) {
    int cycle_item = 0;
    const int *order = compute_topological_order(dependencies, count, &cycle_item);
    REQUIRE(order, "%s depends on its own result",
            cycle_item < body->count
                ? scratch_format("the node %s", quote_name(body->nodes[cycle_item].def->name))
                : "a branch or a loop");
    return order;
}

static int get_region_item(const struct body *body, struct region *region) {
    return body->count + region_find_root(region)->index;
}

static void add_region_dependencies(const struct body *body, dependency_list *dependencies) {
    struct arena *arena = get_scratch_arena();
    for (int i = 0; i < body->count; i++) {
        const struct tf_node *node = &body->nodes[i];
        bool exits_region =
            node->boundary_region && (node->role == ROLE_EXIT || node->role == ROLE_MERGE);
        if (exits_region)
            PUSH(arena, dependencies[i], get_region_item(body, node->boundary_region));
        else if (node->boundary_region || node->location.region)
            PUSH(arena,
                 dependencies[get_region_item(body, node->boundary_region ? node->boundary_region
                                                                          : node->location.region)],
                 i);
        if (node->role == ROLE_MERGE && (exits_region || node->back_edge_source))
            PUSH(arena,
                 region_find_root(exits_region ? node->boundary_region : node->location.region)
                     ->merges,
                 &body->nodes[i]);
        for (int side = 0; exits_region && side < tf_node_count_data_inputs(node); side++)
            PUSH(arena, dependencies[get_region_item(body, node->boundary_region)],
                 (int)(node->inputs.items[side].source - body->nodes));
        struct region *enclosing =
            exits_region ? region_find_root(node->boundary_region)->parent.region : NULL;
        if (enclosing)
            PUSH(arena, dependencies[get_region_item(body, enclosing)], i);
    }
    FOR_EACH (entry, body->regions) {
        const struct region *region = *entry;
        int item = body->count + region->index;
        if (!region->merged_into && region->switch_node) // It supplies the condition.
            PUSH(arena, dependencies[item], (int)(region->switch_node - body->nodes));
        if (!region->merged_into && region->parent.region) // It may have assertions and no exit.
            PUSH(arena, dependencies[get_region_item(body, region->parent.region)], item);
    }
}

/// Returns the sources of each node's inputs, followed by an empty list for each region.
static dependency_list *list_dependencies(const struct body *body) {
    struct arena *arena = get_scratch_arena();
    dependency_list *dependencies =
        NEW_ARRAY(arena, dependency_list, (size_t)body->count + body->regions.count);
    for (int i = 0; i < body->count; i++)
        FOR_EACH (edge, body->nodes[i].inputs)
            PUSH(arena, dependencies[i], (int)(edge->source - body->nodes));
    return dependencies;
}

dependency_list body_find_regions_and_sort(struct body *body) {
    const int *order = sort_topologically(body, list_dependencies(body), body->count);
    struct region_finder region_finder = {body};
    for (int i = 0; i < body->count; i++)
        locate_node(&region_finder, &body->nodes[order[i]]);
    dependency_list *dependencies = list_dependencies(body);
    add_region_dependencies(body, dependencies);
    int count = body->count + body->regions.count;
    return (dependency_list){(int *)sort_topologically(body, dependencies, count), count};
}
