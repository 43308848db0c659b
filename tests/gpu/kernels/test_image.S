	.section .rodata
	.balign 16
	.global gputest_image
	.hidden gputest_image
gputest_image:
	.incbin "tests/gpu/kernels/test_kernels.fatbin"

	.section .note.GNU-stack, "", %progbits
