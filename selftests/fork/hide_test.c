// SPDX-License-Identifier: MIT
/* Under "hide", whole pages are absent from the child and the edges are exact. */
#include "support/harness.h"
#include "support/twin.h"

FIXTURE(hide) {
	struct rdma rdma;
	size_t page;
	char *start;
};

FIXTURE_VARIANT(hide) {
	enum backing backing;
};

FIXTURE_VARIANT_ADD(hide, anonymous) { ANONYMOUS };
FIXTURE_VARIANT_ADD(hide, thp) { THP };
FIXTURE_VARIANT_ADD(hide, hugetlb) { HUGETLB };
FIXTURE_VARIANT_ADD(hide, shared) { SHARED };
FIXTURE_VARIANT_ADD(hide, private_file) { PRIVATE_FILE };
FIXTURE_VARIANT_ADD(hide, heap) { HEAP };

#define PAGES 6

FIXTURE_SETUP(hide)
{
	if (!can_run_twins(variant->backing))
		SKIP(return, "no RDMA device, or too few huge pages");
	setenv("FORKSAFE_POLICY", "hide", 1);
	self->page = variant->backing == HUGETLB ? huge_page_size() : PAGE;
	self->start = map_backing(variant->backing,
				  variant->backing == THP ? huge_page_size() : PAGES * self->page);
	ASSERT_TRUE(self->start && rdma_open(&self->rdma));
	fill(self->start, PAGES * self->page, 1);
}

FIXTURE_TEARDOWN(hide)
{
}

/* A bit for each page that a child lacks. It must have the others exactly. */
static int absent_in_child(const char *start, size_t page)
{
	pid_t child = fork();
	int absent = 0, i;

	if (child)
		return wait_code(child);
	for (i = 0; i < PAGES; i++) {
		if (mappings_between(start + i * page, page))
			require(holds(start + i * page, page, 1));
		else
			absent |= 1 << i;
	}
	_exit(absent);
}

TEST_F(hide, edges_are_copied)
{
	struct ibv_mr *mr =
		rdma_register(&self->rdma, self->start + self->page + 8, 3 * self->page);

	EXPECT_EQ(0x0c, absent_in_child(self->start, self->page));
	EXPECT_EQ(0x0c, absent_in_child(self->start, self->page));
	ASSERT_EQ(0, ibv_dereg_mr(mr));
	EXPECT_EQ(0, absent_in_child(self->start, self->page));
}

TEST_F(hide, aligned_overlapping_and_small)
{
	rdma_register(&self->rdma, self->start, self->page);
	rdma_register(&self->rdma, self->start + 8, self->page);
	rdma_register(&self->rdma, self->start + 2 * self->page + 8, 8);
	rdma_register(&self->rdma, self->start + 3 * self->page, 2 * self->page);
	rdma_register(&self->rdma, self->start + 4 * self->page, 2 * self->page);
	EXPECT_EQ(0x39, absent_in_child(self->start, self->page));
}

TEST_F(hide, parent_keeps_its_pages)
{
	char *buffer = self->start + self->page - 8;
	struct ibv_mr *mr = rdma_register(&self->rdma, buffer, self->page + 16);
	struct gate finished;
	pid_t child;

	gate_init(&finished);
	child = fork();
	if (!child) {
		gate_wait(&finished);
		_exit(buffer[self->page / 2]);
	}
	fill(self->start, PAGES * self->page, 2);
	EXPECT_TRUE(rdma_sees(&self->rdma, mr, 2));
	EXPECT_FALSE(mapping_has_flag(buffer + 8, "dc") || mapping_has_flag(buffer + 8, "wf"));
	gate_open(&finished, 1);
	EXPECT_EQ(128 + SIGSEGV, wait_code(child));
}

TEST_HARNESS_MAIN
