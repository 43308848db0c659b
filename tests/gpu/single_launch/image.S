	.section .rodata
	.balign 16
	.global all_ranks_image
	.hidden all_ranks_image
all_ranks_image:
	.incbin "tests/gpu/single_launch/all_ranks.fatbin"

	.section .note.GNU-stack, "", %progbits
