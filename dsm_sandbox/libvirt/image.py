"""A guest made of this machine's kernel and busybox, with no network and no cloud-init."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from dsm_sandbox.cloud import IMAGE, KERNEL, RAMDISK, Cloud
from dsm_sandbox.processes import SandboxError, program

MODULES = ("virtio_pci", "virtio_blk", "virtio_balloon", "button", "evdev")


def upload(cloud: Cloud) -> None:
    kernel = find_kernel()
    cloud.upload(
        IMAGE,
        bytes(2**20),
        kernel_id=cloud.upload(KERNEL, kernel.read_bytes(), "aki"),
        ramdisk_id=cloud.upload(RAMDISK, _initramfs(kernel), "ari"),
        os_command_line="console=ttyS0 quiet no_timer_check",
    )


def find_kernel() -> Path:
    if kernels := sorted(Path("/boot").glob("vmlinuz-*-amd64")):
        return kernels[-1]
    raise SandboxError("/boot has no kernel for the guests: apt install linux-image-cloud-amd64")


def _initramfs(kernel: Path) -> bytes:
    version = kernel.name.removeprefix("vmlinuz-")
    depends = [program("modprobe", "kmod"), "--all", "--show-depends", "-S", version, *MODULES]
    lines = subprocess.check_output(depends, text=True).splitlines()
    modules = dict.fromkeys(line.split()[1] for line in lines if line.startswith("insmod"))
    files = {
        "init": Path(__file__).with_name("init.sh"),
        "bin/busybox": Path(program("busybox", "busybox-static")),
        **{f"modules/{n:02}-{Path(path).name}": Path(path) for n, path in enumerate(modules)},
    }
    with tempfile.TemporaryDirectory() as root:
        for name, source in files.items():
            (path := Path(root, name)).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, path)
            path.chmod(0o755)
        names = "\n".join(["bin", "modules", *files]).encode()
        archive = [str(files["bin/busybox"]), "cpio", "-o", "-H", "newc"]
        return subprocess.check_output(archive, input=names, cwd=root)
