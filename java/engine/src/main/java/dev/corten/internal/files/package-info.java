/** Files of arrays and of parameters, which are written whole or not at all. */
package dev.corten.internal.files;
