from support import shown, subkernel, synchronous


@synchronous
async def test_what_a_program_writes_stays_in_its_cell_and_in_order(project):
    async with subkernel(project) as kernel:
        # With this interval the thread that reads the descriptors hardly gets a turn, as under load.
        await kernel.run("import ctypes, os, sys\nsys.setswitchinterval(5)\nwrite = ctypes.PyDLL(None).write")
        for number in range(20):
            run = await kernel.run(f"os.system('echo {number}')\nwrite(1, b'a', 1)\nprint('b')\n_ = write(1, b'c', 1)")
            assert shown(run.outputs) == f"{number}\nab\nc"


@synchronous
async def test_a_character_that_two_writes_share_is_whole(project):
    async with subkernel(project) as kernel:
        run = await kernel.run("import os, sys\nos.write(1, b'\\xc3')\nsys.stdout.flush()\n_ = os.write(1, b'\\xa9')")
        assert shown(run.outputs) == "é"


@synchronous
async def test_a_cell_may_close_its_descriptor(project):
    async with subkernel(project) as kernel:
        await kernel.run("import os\nos.close(1)")
        assert shown((await kernel.run("print('still')")).outputs).strip() == "still"
