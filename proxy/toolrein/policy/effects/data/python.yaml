# For `python -c`. Code may use none of these built-ins, but for `open` on a literal path.
built_ins: >
  open exec eval compile getattr setattr delattr globals locals vars breakpoint input help type license
# It may use only these attributes.
attributes: >
  __version__ __file__ __name__ __doc__ VERSION version version_info executable platform prefix path argv stdin stdout maxsize exit
  load loads dumps safe_load parse read readlines keys values items get split splitlines strip join lower upper format append count
  startswith endswith sqrt pi floor ceil log now today datetime date time isoformat uuid4 match search findall sub group
  python_version machine getcwd cpu_count cuda is_available metadata pprint Counter most_common decode encode hexdigest sha256
