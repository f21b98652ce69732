//! Loaded ELF objects, and the slots through which they reach other objects' functions.

use crate::sys::arch::{R_ABSOLUTE, R_GLOB_DAT, R_JUMP_SLOT, page_size};
use crate::sys::mapping::each_object;
use libc::{Elf64_Phdr, Elf64_Sym};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering};

const DT_PLTRELSZ: i64 = 2;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_SONAME: i64 = 14;
const DT_JMPREL: i64 = 23;
const DT_RELACOUNT: i64 = 0x6fff_fff9;

#[repr(C)]
struct Dynamic {
    tag: i64,
    value: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: i64,
}

/// How many objects the loader has added and removed so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Census {
    pub added: u64,
    pub removed: u64,
}

/// An object that was on the loader's list. Another thread may still be loading it, or have unloaded it.
pub struct Listed {
    pub base: usize,
    path: CString,
    segments: Vec<Elf64_Phdr>,
}

/// An object that is fully loaded, and stays so while this lives.
pub struct Object<'a> {
    listed: &'a Listed,
    handle: *mut c_void,
}

/// Where a slot is to point, and where the loader pointed it.
#[derive(Clone, Copy)]
pub struct Target {
    pub replacement: usize,
    pub original: usize,
}

pub fn census() -> Census {
    let mut census = Census::default();
    each_object(&mut |info, _| {
        census = Census { added: info.dlpi_adds, removed: info.dlpi_subs };
        false
    });
    census
}

pub fn list() -> Vec<Listed> {
    let mut all = Vec::new();
    each_object(&mut |info, segments| {
        // SAFETY: the loader's lock keeps the name in place.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) };
        all.push(Listed { base: info.dlpi_addr as usize, path: path.into(), segments: segments.into() });
        true
    });
    all
}

impl Listed {
    /// Opening it again waits for a load in progress, whose relocation would undo or trip over ours.
    pub fn hold(&self) -> Option<Object<'_>> {
        let path = if self.path.is_empty() { null() } else { self.path.as_ptr() };
        // SAFETY: it loads nothing. A handle is a `link_map`, which starts with the object's base.
        unsafe {
            let handle = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if handle.is_null() {
                libc::dlerror();
                return None;
            }
            Some(Object { listed: self, handle }).filter(|_| *handle.cast::<usize>() == self.base)
        }
    }

    fn spans(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        self.segments.iter().filter(move |each| each.p_type == kind && each.p_flags & flags == flags).map(|each| {
            let start = self.base + each.p_vaddr as usize;
            start..start + each.p_memsz as usize
        })
    }

    pub fn contains(&self, address: usize) -> bool {
        self.spans(libc::PT_LOAD, 0).any(|span| span.contains(&address))
    }
}

impl Object<'_> {
    fn entry(&self, tag: i64) -> Option<usize> {
        let first = self.listed.spans(libc::PT_DYNAMIC, 0).next()?.start as *const Dynamic;
        // SAFETY: the section is mapped, and ends with a zero tag.
        let entries = (0..).map(|index| unsafe { &*first.add(index) });
        entries.take_while(|entry| entry.tag != 0).find(|entry| entry.tag == tag).map(|entry| entry.value)
    }

    /// The loader adds the base to these entries only where the section is writable.
    fn address(&self, tag: i64) -> Option<usize> {
        self.entry(tag).map(|value| if self.listed.contains(value) { value } else { self.listed.base + value })
    }

    pub fn soname(&self) -> Option<&CStr> {
        // SAFETY: the entry is an offset into the string table.
        Some(unsafe { CStr::from_ptr((self.address(DT_STRTAB)? + self.entry(DT_SONAME)?) as *const c_char) })
    }

    fn relocations(&self, table: i64, size: i64) -> &[Relocation] {
        let Some((table, size)) = self.address(table).zip(self.entry(size)) else { return &[] };
        // SAFETY: the two entries describe a mapped table.
        unsafe { std::slice::from_raw_parts(table as *const Relocation, size / size_of::<Relocation>()) }
    }

    /// Points each imported function at what `choose` gives for its name. One thread at a time may do this.
    pub fn rewrite(&self, choose: impl Fn(&CStr) -> Option<Target>) -> std::io::Result<()> {
        let Some((symbols, names)) = self.address(DT_SYMTAB).zip(self.address(DT_STRTAB)) else { return Ok(()) };
        let listed = self.listed;
        // The loader rounds both ends down.
        let sealed = listed.spans(libc::PT_GNU_RELRO, 0).next().unwrap_or_default();
        let sealed = sealed.start & !(page_size() - 1)..sealed.end & !(page_size() - 1);
        let mut is_unsealed = false;
        let with_symbols = self.relocations(DT_RELA, DT_RELASZ).iter().skip(self.entry(DT_RELACOUNT).unwrap_or(0));
        for relocation in with_symbols.chain(self.relocations(DT_JMPREL, DT_PLTRELSZ)) {
            if ![R_ABSOLUTE, R_GLOB_DAT, R_JUMP_SLOT].contains(&relocation.kind) {
                continue;
            }
            // SAFETY: the relocation names an entry of the symbol table, and that one of the string table.
            let (symbol, name) = unsafe {
                let symbol = &*(symbols as *const Elf64_Sym).add(relocation.symbol as usize);
                (symbol, CStr::from_ptr((names + symbol.st_name as usize) as *const c_char))
            };
            let address = listed.base + relocation.offset;
            let is_import =
                symbol.st_shndx == 0 && relocation.addend == 0 && address.is_multiple_of(align_of::<usize>());
            let Some(target) = is_import.then(|| choose(name)).flatten() else { continue };
            if !listed.spans(libc::PT_LOAD, libc::PF_W).any(|span| span.contains(&address)) {
                continue;
            }
            // SAFETY: the slot is an aligned word of the object's data.
            let slot = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
            let present = slot.load(Ordering::Relaxed);
            // A pointer among the data is a variable, which the program may have set to something else.
            if present == target.replacement || relocation.kind == R_ABSOLUTE && present != target.original {
                continue;
            }
            if sealed.contains(&address) && !std::mem::replace(&mut is_unsealed, true) {
                protect(&sealed, libc::PROT_READ | libc::PROT_WRITE)?;
            }
            slot.store(target.replacement, Ordering::Release);
        }
        if is_unsealed { protect(&sealed, libc::PROT_READ) } else { Ok(()) }
    }
}

fn protect(span: &Range<usize>, protection: c_int) -> std::io::Result<()> {
    // SAFETY: the pages hold relocated data, which stays readable.
    match unsafe { libc::mprotect(span.start as *mut c_void, span.len(), protection) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        // SAFETY: `hold` opened it.
        unsafe { libc::dlclose(self.handle) };
    }
}
