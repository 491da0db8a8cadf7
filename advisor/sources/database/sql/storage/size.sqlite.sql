SELECT (page_count - freelist_count) * page_size, 0, freelist_count * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
